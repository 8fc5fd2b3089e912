"""Enrolment of a worker with a hub."""

import hmac
import secrets
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from federation import protocol
from federation.common.errors import SetupError
from federation.common.files import lock_directory, lock_file, write_atomically
from federation.formats.worker_settings import WorkerConfig, WorkerSecrets, WorkerSettings
from federation.worker.config import (
    CONFIG_FILE,
    CONFIG_LOCK_FILE,
    ENROLMENT_SEED_FILE,
    NotEnrolledError,
    build_worker_policy,
    load_config,
    save_config,
)
from federation.worker.credentials import compute_secret_digests
from federation.worker.egress import Egress
from federation.worker.errors import UnreachableError
from federation.worker.privacy.opt_outs import validate_opt_out_list
from federation.worker.privacy.pseudonyms import check_pseudonym_key
from preprocessing.filesystem import path_exists
from preprocessing.labels import TableError, TableOptions, read_table
from preprocessing.labels.options import DEFAULT_OPTIONS

MAX_TOKEN_LENGTH = 200
SEED_BYTES = 32


def enrol_worker(
    *,
    data_directory: Path,
    hub_url: str,
    token: str,
    settings: WorkerSettings,
    explicit_options: Collection[str] = (),
    ca_certificates: str = "",
    proxy: str = "",
    https_only: bool = False,
) -> protocol.EnrolmentResponse:
    """Enrol with the hub at `hub_url`, and write `site.json` in `data_directory`.

    An enrolled directory accepts only its own hospital's token, and retains each setting that is
    not passed. A table option counts as passed if it differs from its default, or if its name is
    in `explicit_options`. Everything is validated first, because `token` is single-use. After an
    interruption, the call can be repeated with the same `token`.
    """
    token = token.strip()[:MAX_TOKEN_LENGTH]
    with lock_directory(data_directory), lock_file(data_directory / CONFIG_LOCK_FILE):
        try:
            config = load_config(data_directory)
        except NotEnrolledError:
            config = WorkerConfig(
                credential="",
                broker_password="",
                hub_url=hub_url,
                hospital_id=0,
                hospital_name="",
                settings=settings,
            )
        else:
            config.settings = _merge_settings(config.settings, settings, explicit_options)
        config.hub_url = hub_url
        config.ca_certificates = ca_certificates or config.ca_certificates
        config.proxy = proxy or config.proxy
        config.https_only = https_only or bool(proxy) or config.https_only
        check_pseudonym_key(data_directory)
        _validate_input_files(data_directory, config)

        new_secrets = _derive_secrets(data_directory, token)
        config.credential = new_secrets.credential
        config.broker_password = new_secrets.broker_password
        config.pending_secrets = None
        enrolled = _send_enrolment(data_directory, config, token)
        config.hospital_id = enrolled.hospital_id
        config.hospital_name = enrolled.hospital
        save_config(data_directory, config)
        (data_directory / ENROLMENT_SEED_FILE).unlink()
    return enrolled


def _merge_settings(
    stored_settings: WorkerSettings, settings: WorkerSettings, explicit_options: Collection[str]
) -> WorkerSettings:
    """Return `stored_settings`, updated with the fields of `settings` that are set and not None."""
    updates = {
        name: value
        for name, value in settings
        if name in settings.model_fields_set and value is not None
    }
    updates["table"] = _merge_table_options(stored_settings.table, settings.table, explicit_options)
    if settings.is_repository:
        updates["labels"] = None
    return stored_settings.model_copy(update=updates)


def _merge_table_options(
    stored_options: TableOptions, options: TableOptions, explicit_options: Collection[str]
) -> TableOptions:
    fields = asdict(stored_options)
    for name, value in asdict(options).items():
        if isinstance(value, dict):
            fields[name] |= value
        elif name in explicit_options or value != getattr(DEFAULT_OPTIONS, name):
            fields[name] = value
    if fields["patient_from"] != stored_options.patient_from:
        fields["patient_pattern"] = options.patient_pattern
    return TableOptions(**fields)


def _derive_secrets(data_directory: Path, token: str) -> WorkerSecrets:
    """Derive the secrets from `token` and a random seed that is stored until enrolment succeeds.

    A retry therefore derives the secrets that the hub may have accepted already, even after an
    intervening attempt with another token.
    """
    seed_path = data_directory / ENROLMENT_SEED_FILE
    seed = seed_path.read_bytes() if path_exists(seed_path) else b""
    if len(seed) != SEED_BYTES or not any(seed):
        seed = secrets.token_bytes(SEED_BYTES)
        write_atomically(seed_path, seed)

    def derive_secret(purpose: str) -> str:
        message = f"{purpose}\0{token}".encode(errors="surrogateescape")
        return hmac.digest(seed, message, "sha256").hex()

    return WorkerSecrets(
        credential=derive_secret("credential"), broker_password=derive_secret("broker")
    )


def _send_enrolment(
    data_directory: Path, config: WorkerConfig, token: str
) -> protocol.EnrolmentResponse:
    request = protocol.EnrolmentRequest(
        **compute_secret_digests(config).model_dump(),
        token=token,
        expected_hospital=config.hospital_name,
        policy=build_worker_policy(data_directory, config.settings),
    )
    try:
        return Egress.from_config(config).send_enrolment(request)
    except UnreachableError as error:
        raise SetupError(
            f"The hub at {config.hub_url} is unreachable: {error}. "
            f"Run `mammofed doctor {config.hub_url}` to diagnose the connection, "
            "then repeat this command with the same token."
        ) from None


def _validate_input_files(data_directory: Path, config: WorkerConfig) -> None:
    settings = config.settings
    validate_opt_out_list(data_directory, settings)
    if settings.labels:
        try:
            read_table(settings.labels, settings.table)
        except TableError as error:
            message = str(error)
            if config.hospital_name:
                message += f" Omitted options keep their values in {data_directory / CONFIG_FILE}."
            raise SetupError(message) from None
