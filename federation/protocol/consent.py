"""Messages for stewards' acceptances and for revocations."""

from typing import Annotated

from pydantic import Field

from federation.protocol.base import Message, OutcomeName, Sha256
from federation.protocol.requests import JobRequest


class Acceptance(Message):
    """The terms on which a steward accepted `study`. Each acceptance has a new `id`."""

    id: Sha256
    study: int
    outcome: OutcomeName
    test_only: bool


class JobClaim(Message):
    """The response to a claim. `acceptances` lists the hospital's current acceptances."""

    request: Annotated[JobRequest, Field(discriminator="kind")]
    study: int | None
    acceptances: list[Acceptance]


class Revocations(Message):
    """The hub's signature for the opaque id of each revoked acceptance, credential or role."""

    signatures: dict[Sha256, Sha256]
    version: Sha256 | None = None  # Set if `signatures` is the hub's complete set.
