"""The format of `site.json`: a worker's settings and credentials.

Users edit this file, so the reader rejects unknown and duplicate keys at any depth: ignoring one
would silently apply a default. Stored keys never change; use a field alias to rename an attribute.
"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, ValidationError

from preprocessing.labels import TableError, TableOptions

FORMAT_VERSION = 1

AeTitle = Annotated[str, Field(pattern=r"^[!-\[\]-~][ -\[\]-~]{0,15}$")]  # PS3.5 table 6.2-1


class ConfigFormatError(ValueError):
    """The content is not a valid `site.json` of a supported format version."""


class PreviewPolicy(StrEnum):
    OFF = "off"
    CLEANED = "cleaned"
    FULL = "full"


class _ConfigModel(BaseModel):
    # This also applies to the nested dataclass `TableOptions`.
    model_config = ConfigDict(extra="forbid")


class WorkerSettings(_ConfigModel):
    """The data paths and privacy settings that were passed to `mammofed enrol`."""

    images: Path  # The image directory, or the bundle directory if `is_repository` is true.
    labels: Path | None = None
    table: TableOptions = TableOptions()
    previews: PreviewPolicy
    min_patients: int = Field(default=5, ge=1, lt=2**31, strict=True)
    # Only the demo sets this to false. The default value is not stored.
    suppress_single_patient_classes: bool = Field(default=True, exclude_if=lambda value: value)
    is_repository: bool = False
    opt_outs: Path | None = None


class PacsSettings(_ConfigModel):
    host: str = Field(min_length=1)
    port: int = Field(ge=1, le=65535)
    title: AeTitle
    allowed: list[AeTitle] = Field(min_length=1)
    networks: list[IPvAnyNetwork] = []


class WorkerSecrets(_ConfigModel):
    credential: str
    broker_password: str


class WorkerConfig(WorkerSecrets):
    """The top-level object of `site.json`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    hub_url: str = Field(validation_alias="hub", serialization_alias="hub")
    hospital_id: int
    hospital_name: str = Field(validation_alias="hospital", serialization_alias="hospital")
    settings: WorkerSettings = Field(validation_alias="choices", serialization_alias="choices")
    # PEM certificates of a private CA, which are trusted in addition to the system's.
    ca_certificates: str = Field(
        default="", validation_alias="authority", serialization_alias="authority"
    )
    proxy: str = ""
    https_only: bool = False
    pacs: PacsSettings | None = None
    # The new secrets of an incomplete credential rotation.
    pending_secrets: WorkerSecrets | None = Field(
        default=None, validation_alias="pending", serialization_alias="pending"
    )


def parse_config(content: bytes) -> WorkerConfig:
    """Parse `content`, which has format version 1 if it has no `version` key.

    Raises `ConfigFormatError` for another version, or with every invalid key.
    """
    fields = _parse_json_object(content)
    version = fields.pop("version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise ConfigFormatError(
            f"format version is {version!r}; expected {FORMAT_VERSION}. Upgrade mammofed."
        )
    try:
        return WorkerConfig.model_validate(fields, by_alias=True, by_name=False)
    except ValidationError as error:
        raise ConfigFormatError(_format_validation_error(error)) from None
    except TableError as error:
        raise ConfigFormatError(f"choices.table: {error}") from None


def _parse_json_object(content: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(content, object_pairs_hook=_reject_duplicate_keys)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigFormatError(f"JSON syntax: {error}") from None
    if not isinstance(fields, dict):
        raise ConfigFormatError(f"the top-level value is {type(fields).__name__}; expected object")
    return fields


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ConfigFormatError(f"the key {key!r} occurs twice in one object")
        fields[key] = value
    return fields


def _format_validation_error(error: ValidationError) -> str:
    """Return a message for each invalid key in `error`, without values, which may be secrets."""
    messages = []
    for details in error.errors():
        is_unknown_key = details["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        location = ".".join(map(str, details["loc"]))
        messages.append(f"{location}: {'Unknown key' if is_unknown_key else details['msg']}")
    return "; ".join(messages)


def serialise_config(config: WorkerConfig) -> bytes:
    """Return `config` in format version 1, which is written without a `version` key."""
    return config.model_dump_json(indent=2).encode()
