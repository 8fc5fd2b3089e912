"""Checks that a data directory is complete, before it is archived and after it is extracted."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from federation.common.errors import SetupError
from federation.common.files import describe_file_damage, is_content_addressed
from federation.hub.backups.databases import RowsByTable
from preprocessing.filesystem import list_directory, path_exists

MAX_LISTED_PROBLEMS = 20
# The current name of each table, and its name in release 0.2.1 if that differs. A backup is read
# without Django, because its schema may be older than the models.
MANIFEST_TABLES = (
    "datasets_datasetpartition",
    "datasets_part",
    "runs_runparticipant",
    "runs_share",
)
MODEL_TABLES = ("registry_modelversion", "registry_version")
REFERENCING_TABLES = (
    *MANIFEST_TABLES,
    *MODEL_TABLES,
    "runs_run",
    "runs_checkpoint",
    "mfa_authenticator",
)


def verify_hospital_directory(data_directory: Path) -> None:
    """Raise `SetupError` if the settings or key in `data_directory` are missing or damaged."""
    from federation.worker.config import CONFIG_FILE
    from federation.worker.privacy.pseudonyms import check_pseudonym_key

    # An invalid setting is accepted, because it can be corrected after a restore.
    try:
        json.loads((data_directory / CONFIG_FILE).read_bytes())
    except FileNotFoundError:
        raise SetupError(f"{data_directory / CONFIG_FILE} is missing.") from None
    except ValueError as error:
        raise SetupError(f"{data_directory / CONFIG_FILE} is not valid JSON: {error}.") from None
    check_pseudonym_key(data_directory)


def verify_hub_directory(
    data_directory: Path, names: Iterable[str], rows_by_table: RowsByTable, *, allow_damaged: bool
) -> list[str]:
    """Verify the files `names` in `data_directory`, and the files that `rows_by_table` references.

    Raises `SetupError` if a file is missing or damaged. With `allow_damaged`, returns the error
    messages for models and manifests instead.
    """
    if "runs_run" not in rows_by_table:
        raise SetupError("The database has no table runs_run, so it is not a hub's database.")
    _verify_secrets(data_directory / "secrets", rows_by_table)
    stored_names = {name for name in names if is_content_addressed(Path(name))}
    problems = [
        f"{name} {damage}."
        for name in sorted(stored_names.union(_list_referenced_files(rows_by_table)))
        if (damage := describe_file_damage(data_directory / name))
    ]
    if problems and not allow_damaged:
        raise SetupError(
            "\n".join(
                [
                    f"Stored files that are missing or damaged: {len(problems)}.",
                    *problems[:MAX_LISTED_PROBLEMS],
                    "Use intact copies, or pass --allow-damaged to continue without them.",
                ]
            )
        )
    return problems


def _verify_secrets(secret_directory: Path, rows_by_table: RowsByTable) -> None:
    """Raise `SetupError` if a required secret in `secret_directory` is missing or damaged.

    A hub regenerates a missing secret, which would invalidate its sessions or second factors.
    """
    paths = {secret_directory / "django", *list_directory(secret_directory)}
    if any(row["type"] == "totp" for row in rows_by_table.get("mfa_authenticator", [])):
        paths.add(secret_directory / "totp")
    for path in sorted(paths):
        if not path_exists(path):
            raise SetupError(f"{path} is missing.")
        if path.suffix != ".draft" and not any(path.read_bytes()):
            raise SetupError(f"{path} is damaged: the file is empty or contains only zero bytes.")


def _list_referenced_files(rows_by_table: RowsByTable) -> Iterator[str]:
    for table in MANIFEST_TABLES:
        for row in rows_by_table.get(table, []):
            yield f"files/manifests/{row['manifest_hash']}"
            if uncurated_hash := row.get("uncurated_manifest_hash"):
                yield f"files/manifests/{uncurated_hash}"
    for table in MODEL_TABLES:
        for row in rows_by_table.get(table, []):
            yield f"files/runs/{row['run_id']}/{row['sha256']}"
    retained_rounds_by_run = {}
    for run in rows_by_table.get("runs_run", []):
        # These are the checkpoints that `prune_checkpoints` retains.
        last_round = int(run["rounds_completed"])
        best_round = int(run.get("best_round") or run.get("chosen_round") or 0)
        retained_rounds_by_run[run["id"]] = {0, best_round, last_round - 1, last_round}
        trainer_options = run.get("trainer_options") or ""
        match = re.search(r'"backbone_sha256": "([0-9a-f]{64})"', trainer_options)
        if backbone_sha256 := match[1] if match else run.get("backbone"):
            yield f"files/backbones/{backbone_sha256}"
    for row in rows_by_table.get("runs_checkpoint", []):
        if int(row["round"]) in retained_rounds_by_run[row["run_id"]]:
            for sha256 in filter(None, (row["sha256"], row["state_sha256"])):
                yield f"files/runs/{row['run_id']}/{sha256}"
