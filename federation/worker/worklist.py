"""Review in the hospital's own viewer: write a worklist table, and submit the decisions in it.

The table identifies patients, so it is never sent. Only pseudonyms and codes are sent.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from federation import protocol
from federation.common.errors import SetupError
from federation.common.files import write_atomically
from federation.common.tables import to_csv
from federation.formats.worker_settings import WorkerConfig
from federation.protocol import DecisionReason
from federation.worker.config import load_config
from federation.worker.egress import Egress, open_store_for_egress
from federation.worker.errors import UnreachableError
from federation.worker.store.database import Store
from preprocessing.filesystem import is_directory, path_exists
from preprocessing.labels import TableError, TableOptions
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS
from preprocessing.labels.sheets import read_sheets
from preprocessing.settings import Settings
from training.outcomes import OUTCOMES

IMAGE_COLUMNS = ("accession", "patient", "file", "side", "view")
DECISION_COLUMNS = ("decision", "reason")
REQUIRED_COLUMNS = {"id", *DECISION_COLUMNS}
# Each outcome has two columns, whose names are one of these prefixes and the outcome's name.
CURRENT_PREFIX = "current_"
CORRECTED_PREFIX = "corrected_"
MAX_REPORTED_ERRORS = 10
# Without the prefix, a spreadsheet would parse some pseudonyms as numbers and round them.
_IMAGE_ID_PATTERN = re.compile(protocol.ID_PREFIX + "([0-9a-f]{20})")
_FINGERPRINT_PATTERN = re.compile("(fp_[0-9a-f]{16})?")
_DISPUTE_MESSAGE = (
    "The label disagrees with a clinician's correction. Keep the image to accept the current "
    "label, or correct it."
)


def write_worklist(*, data_directory: Path, path: Path, clinician: str, limit: int) -> int:
    """Lease up to `limit` images to `clinician`, write them to `path`, and return their count."""
    if path_exists(path):
        raise SetupError(f"{path} exists and may contain decisions. Choose another file name.")
    if not is_directory(path.parent):
        raise SetupError(f"The directory {path.parent} does not exist.")
    request = protocol.WorklistRequest(clinician=clinician, limit=limit)
    config = load_config(data_directory)
    # Opening the store raises if the opt-out list is unreadable, before anything is sent.
    with (
        open_store_for_egress(data_directory, config.settings),
        _translate_unreachable_error(config),
    ):
        worklist = Egress.from_config(config).request_worklist(data_directory, request)
    outcomes = [name for name in OUTCOMES if any(name in item.codes for item in worklist.items)]
    outcomes = outcomes or [DEFAULT_OUTCOME]  # `_read_rows` requires a correction column.
    with open_store_for_egress(data_directory, config.settings) as store:
        rows = sorted(_build_rows(worklist, outcomes, config.settings.images, store))
    if rows:
        table = to_csv([_build_header(outcomes), *rows])
        write_atomically(path, table.encode("utf-8-sig", "backslashreplace"))
    return len(rows)


def _build_header(outcomes: list[str]) -> list[str]:
    current_columns = [CURRENT_PREFIX + outcome for outcome in outcomes]
    corrected_columns = [CORRECTED_PREFIX + outcome for outcome in outcomes]
    return [
        *IMAGE_COLUMNS,
        *current_columns,
        "why",
        *DECISION_COLUMNS,
        *corrected_columns,
        "id",
        "fingerprint",
    ]


def _format_code_cell(outcome: str, code: int | None) -> str:
    return "" if code is None else OUTCOMES[outcome].code_names[code]


def _build_rows(
    worklist: protocol.Worklist, outcomes: list[str], image_directory: Path, store: Store
) -> Iterator[list[str]]:
    empty_decision_cells = [""] * (len(DECISION_COLUMNS) + len(outcomes))
    for item in worklist.items:
        entry = store.get_entry(item.image)
        if not entry:
            continue
        metadata = store.get_metadata(entry.content_hash, Settings())
        if not metadata:
            continue
        details = [finding.detail for finding in metadata.findings]
        if item.is_label_disputed:
            details.insert(0, _DISPUTE_MESSAGE)
        if item.requested_reason:
            details.insert(
                0, f"A coordinator asks you to check: {item.requested_reason.replace('_', ' ')}."
            )
        yield [
            entry.accession,
            entry.patient_id,
            str(image_directory / entry.path),
            item.laterality,
            item.view_position,
            *(_format_code_cell(outcome, item.codes.get(outcome)) for outcome in outcomes),
            " ".join(details),
            *empty_decision_cells,
            protocol.ID_PREFIX + item.image,
            item.fingerprint,
        ]


def submit_worklist(
    *, data_directory: Path, path: Path, clinician: str, encoding: str
) -> protocol.ReviewDecisionsResponse:
    """Send the decisions in the table `path` to the hub. An invalid row aborts the submission."""
    decisions = _read_decisions(path, encoding)
    config = load_config(data_directory)
    with _translate_unreachable_error(config):
        return Egress.from_config(config).submit_review_decisions(
            data_directory, config.settings, clinician, decisions
        )


def _read_decisions(path: Path, encoding: str) -> list[protocol.ReviewDecision]:
    decisions_by_image: dict[str, protocol.ReviewDecision] = {}
    errors = []
    for line_number, cells in _read_rows(path, encoding):
        try:
            decision = _parse_decision(cells)
        except ValueError as error:
            errors.append(f"Line {line_number}: {error}.")
            continue
        if decision is None:
            continue
        first_decision = decisions_by_image.setdefault(decision.image, decision)
        if decision != first_decision:
            errors.append(f"Line {line_number}: an earlier row has another decision on this image.")
    if errors:
        lines = [f"No decision in {path} was sent.", *errors[:MAX_REPORTED_ERRORS]]
        if len(errors) > MAX_REPORTED_ERRORS:
            lines.append(f"{len(errors) - MAX_REPORTED_ERRORS} more rows are invalid.")
        raise SetupError("\n".join(lines))
    if len(decisions_by_image) > protocol.MAX_WORKLIST:
        raise SetupError(
            f"{path} has {len(decisions_by_image)} decisions; the maximum is "
            f"{protocol.MAX_WORKLIST}. Split the file."
        )
    return list(decisions_by_image.values())


def _read_rows(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells, by column name, of each row below a header row."""
    try:
        options = TableOptions(
            encoding=encoding, columns={"image": "id", DEFAULT_OUTCOME: "decision"}
        )
        sheets = read_sheets(path, options)
    except TableError as error:
        raise SetupError(f"{path}: {error}") from None
    corrected_columns = {CORRECTED_PREFIX + outcome for outcome in OUTCOME_READERS}
    has_header = False
    for lines in sheets.values():
        header: list[str] = []
        for line in lines:
            column_names = [_normalise_cell(cell) for cell in line.cells]
            if REQUIRED_COLUMNS.issubset(column_names) and corrected_columns & set(column_names):
                if any(
                    column_names.count(name) > 1 for name in REQUIRED_COLUMNS | corrected_columns
                ):
                    raise SetupError(f"Line {line.number} of {path} has a duplicate column name.")
                header = column_names
                has_header = True
            elif header:
                cells = dict.fromkeys(REQUIRED_COLUMNS, "")
                cells.update(zip(header, line.cells, strict=False))
                yield line.number, cells
    if not has_header:
        expected_columns = [" or ".join(sorted(corrected_columns)), *sorted(REQUIRED_COLUMNS)]
        raise SetupError(
            f"{path} is not a worklist; expected the columns {', '.join(expected_columns)}."
        )


def _parse_decision(cells: dict[str, str]) -> protocol.ReviewDecision | None:
    """Return the decision in `cells`, or `None` if it is empty. Raises `ValueError` if invalid."""
    action = _normalise_cell(cells["decision"])
    reason = _normalise_cell(cells["reason"])
    correction_cells = {
        outcome: cell
        for outcome in OUTCOME_READERS
        if (cell := cells.get(CORRECTED_PREFIX + outcome))
    }
    if not (action or reason or correction_cells):
        return None
    id_match = _IMAGE_ID_PATTERN.fullmatch(_normalise_cell(cells["id"]))
    if not id_match:
        raise ValueError("the id is missing or was modified")
    fingerprint = _normalise_cell(cells.get("fingerprint", ""))
    if not _FINGERPRINT_PATTERN.fullmatch(fingerprint):
        raise ValueError("the fingerprint was modified")
    if action not in ("keep", "exclude", "") or (reason and not action):
        raise ValueError(f"the decision is {cells['decision']!r}; expected keep or exclude")
    if action == "keep" and not reason:
        reason = DecisionReason.FALSE_ALARM
    valid_reasons = protocol.EXCLUDE_REASONS if action == "exclude" else protocol.KEEP_REASONS
    if action and reason not in valid_reasons:
        raise ValueError(
            f"decision {action!r} requires one of these reasons: {', '.join(valid_reasons)}"
        )
    return protocol.ReviewDecision(
        image=id_match[1],
        fingerprint=fingerprint,
        reason=DecisionReason(reason) if action else None,
        corrections={
            outcome: _parse_correction(outcome, cell) for outcome, cell in correction_cells.items()
        },
    )


def _parse_correction(outcome: str, cell: str) -> int:
    reader = OUTCOME_READERS[outcome]
    code = reader.parse_cell(cell.lower())
    if code is None:
        raise ValueError(
            f"{CORRECTED_PREFIX}{outcome} is {cell!r}; expected a category from "
            f"{reader.accepted_values}"
        )
    return code


def _normalise_cell(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


@contextmanager
def _translate_unreachable_error(config: WorkerConfig) -> Iterator[None]:
    try:
        yield
    except UnreachableError as error:
        raise SetupError(f"The hub at {config.hub_url} is unreachable: {error}") from None
