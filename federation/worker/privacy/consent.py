"""The worker's record of the steward's acceptances, and the check of a job against it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from federation import protocol
from federation.common.errors import SetupError
from federation.common.files import write_atomically
from federation.formats.consent_record import AcceptedTerms, ConsentRecord

CONSENT_FILE = "consent.json"
LOCK_TIMEOUT_SECONDS = 10
TRAINING_JOB_TYPES = (
    protocol.JobType.STATISTICS,
    protocol.JobType.TRAIN,
    protocol.JobType.VALIDATE,
)


def load_consent_record(data_directory: Path) -> ConsentRecord:
    """Return the consent record in `data_directory`, or an empty record if there is no file.

    Raises `SetupError` if the file is invalid.
    """
    path = data_directory / CONSENT_FILE
    try:
        return ConsentRecord.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return ConsentRecord()
    except ValidationError as error:
        raise SetupError(
            f"{path} is invalid: {error.errors()[0]['msg']}. "
            "Restore it from a backup, or delete it to rebuild it from the hub's record."
        ) from None


@contextmanager
def edit_consent_record(data_directory: Path) -> Iterator[ConsentRecord]:
    """Yield the consent record under a file lock, and save it if the block modifies it."""
    with FileLock(data_directory / f"{CONSENT_FILE}.lock", timeout=LOCK_TIMEOUT_SECONDS):
        record = load_consent_record(data_directory)
        original_record = record.model_copy(deep=True)
        yield record
        if record != original_record:
            content = record.model_dump_json(indent=2).encode()
            write_atomically(data_directory / CONSENT_FILE, content)


def store_new_acceptances(
    data_directory: Path, acceptances: Iterable[protocol.Acceptance]
) -> ConsentRecord:
    """Add the new `acceptances` to the consent record and return it. Stored terms are immutable."""
    record = load_consent_record(data_directory)
    new_terms = {
        acceptance.id: AcceptedTerms(**acceptance.model_dump(exclude={"id"}))
        for acceptance in acceptances
        if acceptance.id not in record.acceptances
    }
    if new_terms:
        with edit_consent_record(data_directory) as record:
            record.acceptances = new_terms | record.acceptances
    return record


def find_consent_violation(data_directory: Path, claim: protocol.JobClaim) -> str | None:
    """Return why the job of `claim` may not run, or `None` if hub and record both permit it."""
    record = store_new_acceptances(data_directory, claim.acceptances)
    accepted_terms = [
        record.acceptances[acceptance.id]
        for acceptance in claim.acceptances
        if acceptance.id not in record.revocations
    ]
    request = claim.request
    if isinstance(request, protocol.IndexRequest):
        outcomes = set(request.outcomes) - {terms.outcome for terms in accepted_terms}
        if request.with_records and (outcomes or not accepted_terms):
            return f"No accepted study covers image records with the outcomes {request.outcomes}."
        return None
    if isinstance(request, protocol.PreviewRequest) and claim.study is None:
        return None if request.for_clinician else "The previews are for no study and no clinician."
    terms = next((terms for terms in accepted_terms if terms.study == claim.study), None)
    if not terms:
        return f"The steward has not accepted study {claim.study}, or has left it."
    if terms.test_only and request.kind in TRAINING_JOB_TYPES:
        return f"The steward accepted study {claim.study} as test-only."
    if isinstance(request, protocol.StatisticsRequest):
        outcome = request.spec.target.outcome.name
    elif isinstance(request, protocol.ModelRequest):
        outcome = request.target.outcome.name
    else:
        return None
    if outcome != terms.outcome:
        return f"The job's outcome is {outcome}; the steward accepted {terms.outcome}."
    return None
