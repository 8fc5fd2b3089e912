"""The format of `consent.json`: a worker's local record of acceptances and revocations."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class AcceptedTerms(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    study: int
    outcome: str
    test_only: bool


class ConsentRecord(BaseModel):
    """An append-only record, so its content is independent of the order of insertion."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    # Keyed by acceptance id. An acceptance is revoked if its id is in `revocations`.
    acceptances: dict[str, AcceptedTerms] = {}
    # The hub's signature for each grant id. Most ids belong to other hospitals, and are opaque.
    revocations: dict[str, str] = {}
    # The version of the hub's revocations at the last exchange.
    revocation_version: str | None = None
    # The revision of the last `SettingsReport` recorded in this data directory.
    report_revision: int = 0
