"""Synthetic hospitals that exist only as database rows; this process completes their jobs."""

import json
import random
import shutil
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from federation import protocol
from federation.accounts.models import User
from federation.common.files import write_content_addressed
from federation.hospitals.members import appoint_member
from federation.hospitals.models import Hospital, Role
from federation.hospitals.services import register_hospital
from federation.jobs import attempts
from federation.jobs.attempts import end_attempt
from federation.jobs.models import Job, JobState
from preprocessing.reasons import Reason
from preprocessing.settings import PIPELINE_VERSION
from studies.catalog.models import Image, Inventory
from studies.catalog.reasons import encode_reasons
from studies.catalog.revisions import bump_revisions
from studies.core.models import Study
from studies.core.services import create_study
from training.evaluation import scoring
from training.model_file import serialise_tensors
from training.normalisation import PixelStatistics
from training.outcomes import BIRADS, PredictionTarget
from training.trainers.table import build_trainer

# Approximate frequencies at the real hospitals.
REASON_FREQUENCIES = {
    Reason.IMPLANT: 0.01,
    Reason.SUSPECTED_IMPLANT: 0.005,
    Reason.SUSPECTED_CLIPS: 0.015,
    Reason.BAD_SCAN: 0.01,
    Reason.UNCERTAIN_MASK: 0.015,
    Reason.TAG_CONFLICT: 0.003,
    Reason.SPECIAL_VIEW: 0.02,
    Reason.DUPLICATE: 0.005,
}
SCANNERS = [
    ("Hologic", "Selenia", 3328, 2560),
    ("Hologic", "Selenia", 4096, 3328),
    ("GE", "Pristina", 2850, 2394),
    ("Siemens", "Revelation", 3518, 2800),
    ("Fujifilm", "Amulet", 5928, 4728),
]
COLUMNS = [field.column for field in Image._meta.fields if field.name != "id"]


def create_synthetic_study(
    name: str, *, hospital_count: int, image_count: int, actor: User
) -> Study:
    """Create a study of `hospital_count` new hospitals, each with `image_count` images.

    If `actor` has no hospital role yet, `actor` becomes the first hospital's steward and clinician.
    """
    hospitals = [
        _create_hospital(f"{name}-{index:02}", image_count, actor)
        for index in range(hospital_count)
    ]
    if not actor.hospital_roles.exists():
        for role in Role:
            appoint_member(hospital=hospitals[0], user=actor, role=role)
    study = create_study(name=name, hospitals=dict.fromkeys(hospitals, False), actor=actor)
    study.participations.update(accepted_at=timezone.now(), accepted_outcome=study.outcome_name)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # In production, autovacuum would have run.
    return study


def _create_hospital(name: str, image_count: int, actor: User) -> Hospital:
    hospital = register_hospital(name=name, actor=actor).hospital
    Hospital.objects.filter(pk=hospital.pk).update(
        credential_digest=name,
        previews="off",
        pipeline_version=PIPELINE_VERSION,
        last_seen_at=timezone.now() + timedelta(days=9),
    )
    with connection.cursor() as cursor:
        columns = ", ".join(f'"{column}"' for column in COLUMNS)
        records = _generate_image_records(hospital.pk, image_count)
        rows = ([record.get(column) for column in COLUMNS] for record in records)
        if connection.vendor == "sqlite":
            values = ", ".join(["%s"] * len(COLUMNS))
            with transaction.atomic():
                cursor.executemany(f"INSERT INTO catalog_image ({columns}) VALUES ({values})", rows)  # noqa: S608
        else:
            with cursor.copy(f"COPY catalog_image ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
    histograms = (
        np.random.default_rng(hospital.pk)
        .dirichlet(np.full(protocol.HISTOGRAM_BIN_COUNT, 9), 3)
        .round(5)
        .tolist()
    )
    counts = {
        "images": image_count,
        "patients": image_count // 4,
        BIRADS.name: {"2": image_count},
        "reasons": {},
    }
    Inventory.objects.create(
        hospital=hospital,
        stored_counts=counts | {"unreadable": {}, "unmatched_rows": 0, "patient_problem": None},
        indexed_at=timezone.now(),
        record_outcomes=[BIRADS.name],
        stored_histograms={"images": image_count, "inverted": 0}
        | dict(zip(("stored", "cleaned", "levelled"), histograms, strict=True)),
    )
    bump_revisions([hospital.pk])
    return hospital


def _generate_image_records(hospital_id: int, image_count: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(hospital_id)  # noqa: S311
    scanners, positions = rng.sample(SCANNERS, 3), rng.sample(range(image_count), image_count)
    for index, position in enumerate(positions):
        if index % 4 == 0:
            patient = f"{rng.getrandbits(80):020x}"
            make, model, rows, columns = rng.choice(scanners)
        if index % 2 == 0:
            code = rng.choices(range(7), [3, 30, 40, 10, 10, 6, 1])[0]
        reasons = [
            reason for reason, frequency in REASON_FREQUENCIES.items() if rng.random() < frequency
        ]
        label_reasons = [Reason(extra.reason) for extra in BIRADS.extra_codes if extra.code == code]
        measures = ", ".join(f'"{name}": {rng.random():.4f}' for name in protocol.QUALITY_MEASURES)
        yield {
            "hospital_id": hospital_id,
            "pseudonym": f"{rng.getrandbits(80):020x}",
            "exam": patient,
            "patient": patient,
            "position": position,
            "is_present": True,
            "has_exam_id": True,
            "codes": json.dumps({BIRADS.name: code}),
            "label_reason_bits": json.dumps({BIRADS.name: encode_reasons(label_reasons)}),
            "corrected_codes": "{}",
            "laterality": "LLRR"[index % 4],
            "view_position": ("CC", "MLO")[index % 2],
            "scanner_make": make,
            "scanner_model": model,
            "rows": rows,
            "columns": columns,
            "spacing": "[0.07, 0.07]",
            "reason_bits": encode_reasons(reasons + label_reasons),
            "review_reason": "",
            "measures": f"{{{measures}}}",
        }


def complete_queued_jobs(run_id: int, max_count: int | None = None) -> None:
    for job in Job.objects.filter(run=run_id, state=JobState.QUEUED).select_related("hospital")[
        :max_count
    ]:
        attempt_arguments = {"hospital": job.hospital, "pk": job.pk, "attempt": "benchmark"}
        attempts.claim_job(**attempt_arguments)
        end_attempt(_build_job_result(job), 0, **attempt_arguments)


def _build_job_result(job: Job) -> protocol.JobResult:
    scores, report = _compute_random_metrics()
    if job.kind == protocol.JobType.STATISTICS:
        return protocol.StatisticsResult(
            statistics=PixelStatistics(100, 40.0, 20.0, 0.0, 1.0), model=_store_initial_weights(job)
        )
    if job.kind == protocol.JobType.TEST:
        return protocol.TestResult(report=report, slices={}, software={})
    if job.kind == protocol.JobType.VALIDATE:
        return protocol.ValidateResult(validation=scores)
    job.upload_directory.mkdir(parents=True, exist_ok=True)
    model_hash = job.request["model"]
    shutil.copy(settings.FILES_ROOT / job.inputs[model_hash], job.upload_directory)
    return protocol.TrainResult(
        model=model_hash, loss=1, validation=scores if job.request["with_validation"] else None
    )


def _store_initial_weights(job: Job) -> str | None:
    """Store the initial weights as an upload of `job` if it requests them; return their SHA-256."""
    request = protocol.StatisticsRequest.model_validate(job.request)
    if request.initial_weights_seed is None:
        return None
    trainer = build_trainer(request.trainer.name, request.trainer.options)
    weights = trainer.build_initial_weights(request.spec, request.initial_weights_seed)
    return write_content_addressed(job.upload_directory, serialise_tensors(weights)).name


@cache
def _compute_random_metrics() -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    labels, probabilities = (
        rng.integers(1, 6, 900).tolist(),
        rng.dirichlet([1] * 5, 900).astype("f"),
    )
    patients = [index // 4 for index in range(900)]
    return scoring.compute_scores(labels, probabilities), scoring.compute_evaluation_counts(
        labels, probabilities, PredictionTarget(), patients, 0
    )
