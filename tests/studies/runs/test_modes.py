"""Local, centralised, cross-validated, continued and pretrained runs, and the strategies."""

import numpy as np
import pytest

from federation.common.errors import ConflictError
from federation.protocol import TrainResult
from preprocessing.phantoms import write_hospital
from studies.datasets.manifests import read_manifest
from studies.runs.models import RoundTask
from studies.runs.orchestration.checkpoints import export_best_model
from studies.runs.orchestration.scheduler import advance_run
from studies.runs.results.training_warnings import get_training_warnings
from studies.runs.services import cancel_run, launch_run
from training.evaluation.counts import MissingReason, Scores, Suppression
from training.evaluation.scoring import remove_confusion
from training.model_file import load_model, serialise_model
from training.strategies import fedadam
from training.trainers.backbone import has_backbone


@pytest.fixture
def workers(federation):
    """Return two workers with different image counts, so that weighting has an effect."""
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    for path in north.image_directory.rglob("*_L_CC.dcm"):
        path.unlink()
    return east, north


@pytest.fixture
def launch_with_settings(federation, users, workers):
    dataset = federation.freeze_dataset(federation.create_study(*workers))
    return lambda **settings: launch_run(
        dataset=dataset, actor=users.coordinator, **{"rounds": 1} | settings
    )


def get_patients(run, split):
    manifests = (read_manifest(participant.manifest_hash) for participant in run.participants.all())
    return {row.patient for manifest in manifests for row in manifest.splits.get(split, [])}


def simulate_round(run, workers, shifts, validations=None):
    """Submit for each of `workers` the model plus its entry in `shifts`, and synthetic metrics.

    An entry of None in `validations` is a refusal.
    """
    for index, (worker, shift) in enumerate(zip(workers, shifts, strict=True)):
        attempt = worker.create_attempt()
        request = attempt.claim_job()
        weights, spec = load_model(attempt.fetch_file(request.model))
        update = serialise_model({name: tensor + shift for name, tensor in weights.items()}, spec)
        scores = (validations or [build_scores()] * 2)[index] if request.with_validation else None
        is_refused = request.with_validation and scores is None
        suppression = Suppression(MissingReason.OVERLAP, 10) if is_refused else None
        model = attempt.upload_file(update)
        attempt.submit_result(
            TrainResult(model=model, loss=1, validation=scores, suppression=suppression)
        )
    advance_run(run.pk)
    run.refresh_from_db()


def build_scores(loss=1, f1=0.5, predictions=(0, 4)):
    confusion = [[int(column in predictions) for column in range(5)]] * 5
    return Scores(10, loss, f1, f1, 0.5, 0.3, 0.1, confusion, [[1] * 20] * 2)


def get_bias_change(run, round_number):
    before, after = (
        load_model(run.checkpoints.get(round=n).path)[0]["head.bias"] for n in (0, round_number)
    )
    return float((after - before)[0])


def test_runs_queue_for_their_hospitals(launch_with_settings, workers, users):
    east, north = (worker.hospital for worker in workers)
    runs = (
        launch_with_settings(mode="local", hospital=east),
        launch_with_settings(mode="local", hospital=north),
        launch_with_settings(),
    )
    assert [run.state for run in runs] == ["normalising", "normalising", "queued"]
    for run, expected in zip(runs[:2], ["queued", "normalising"], strict=True):
        cancel_run(run=run, actor=users.coordinator)
        runs[2].refresh_from_db()
        assert runs[2].state == expected


def test_centralised_run_requires_a_repository_with_every_image(
    federation, launch_with_settings, workers
):
    with pytest.raises(ConflictError, match="this hub has none"):
        launch_with_settings(mode="centralised")
    repository = federation.add_repository(workers[0])
    with pytest.raises(ConflictError, match=r"lacks images: \d+ of north"):
        launch_with_settings(mode="centralised")
    federation.export_bundle(workers[1], repository)
    run = federation.complete_run(launch_with_settings(mode="centralised"))
    assert set(RoundTask.objects.filter(job__kind="train").values_list("hospital__name")) == {
        ("repository",)
    }
    assert list(run.result.details["hospitals"]) == ["east", "north"]
    assert b"phantom" not in b"".join(
        path.read_bytes() for path in repository.image_directory.iterdir()
    )


def test_five_folds_test_each_patient_once_with_disjoint_splits(launch_with_settings):
    runs = [launch_with_settings(fold=fold) for fold in range(1, 6)]
    splits = [
        [get_patients(run, split) for split in ("train", "validation", "test")] for run in runs
    ]
    all_patients = set().union(*splits[0])
    assert all(sum(map(len, fold)) == len(all_patients) for fold in splits)
    assert sorted(patient for fold in splits for patient in fold[2]) == sorted(all_patients)


@pytest.mark.parametrize("strategy", ["fedavg", "fedavg_plain", "fedadam"])
def test_strategy_produces_the_expected_weights(
    federation, launch_with_settings, workers, strategy
):
    run = launch_with_settings(strategy=strategy, rounds=3)
    federation.advance_run(run)
    for _ in range(2):
        simulate_round(run, workers, [1, 0])
    east, north = (participant.counts["train"]["images"] for participant in run.participants.all())
    east_fraction, weights, state = east / (east + north), {"w": np.zeros(1, np.float32)}, {}
    for _ in range(2):
        weights, state = fedadam.apply_adam_step(
            weights, {"w": weights["w"] + east_fraction}, state, 0.01
        )
    expected = {"fedavg": 2 * east_fraction, "fedavg_plain": 1, "fedadam": weights["w"][0]}
    assert east_fraction != 0.5
    assert get_bias_change(run, 2) == pytest.approx(expected[strategy], abs=1e-5)


def test_validation_loss_selects_the_best_round_and_stops_early(
    federation, launch_with_settings, workers
):
    run = launch_with_settings(rounds=20, patience=2)
    federation.advance_run(run)
    for loss in (None, 0.009, 0.005, 0.007, 0.008):
        simulate_round(run, workers, [0.01, 0.01], [build_scores(loss or 1)] * 2)
    assert (run.state, run.rounds_completed, run.best_round) == ("validating", 5, 2)
    checkpoints = run.checkpoints.order_by("round")
    assert [item.round for item in checkpoints if item.path.exists()] == [0, 2, 4, 5]
    federation.complete_run(run)
    assert {task.job.request["model"] for task in run.tasks.filter(job__kind="assess")} == {
        run.best_checkpoint.sha256
    }


def test_constant_predictions_and_a_lagging_hospital_raise_warnings(
    federation, launch_with_settings, workers
):
    run = launch_with_settings(rounds=20)
    federation.advance_run(run)
    for _ in range(4):
        simulate_round(run, workers, [0, 0])
    assert get_training_warnings(run) == []
    for _ in range(3):
        simulate_round(
            run, workers, [0, 0], [build_scores(f1=f1, predictions=[1]) for f1 in (0.6, 0.3)]
        )
    constant_warning, behind = get_training_warnings(run)
    assert "answers BI-RADS 2 for every" in constant_warning.text
    assert "north has fallen behind the others since round 4" in behind.text


def test_round_with_suppressed_scores_does_not_replace_the_best_round(
    federation, launch_with_settings, workers
):
    run = launch_with_settings(rounds=20)
    federation.advance_run(run)
    best_rounds = []
    for scores in (None, None, build_scores(), None):
        simulate_round(run, workers, [0.01, 0.01], [scores] * 2)
        best_rounds.append(run.best_round)
    assert best_rounds == [None, 1, 2, 2]


def test_warnings_cover_the_hospitals_that_report_a_matrix(federation, workers, tmp_path):
    federation.phantom_directory = tmp_path / "phantoms"
    write_hospital(federation.phantom_directory / "west", "phantom-west", seed=2, patient_count=8)
    (federation.phantom_directory / "west-home").mkdir()
    (federation.phantom_directory / "west-home" / "store.sqlite3").touch()
    workers = [*workers, federation.add_hospital("west")]
    run = federation.launch_run(*workers, rounds=20)
    federation.advance_run(run)
    validations = [build_scores(f1=f1, predictions=[1]) for f1 in (0.6, 0.3)]
    for west_scores in [None, remove_confusion(build_scores())] * 2:
        simulate_round(run, workers, [0, 0, 0], [*validations, west_scores])
    text_by_code = {warning.code: warning.text for warning in get_training_warnings(run)}
    assert "for every validation image at east, north," in text_by_code["one_answer"]
    assert "north has fallen behind the others since round 1" in text_by_code["behind"]


def test_continued_run_starts_from_the_best_checkpoint_and_excludes_seen_patients(
    federation, launch_with_settings
):
    first = federation.complete_run(
        launch_with_settings(task="suspicious", class_weights=True, augment=True)
    )
    second = launch_with_settings(start_from=first)
    federation.advance_run(second)
    assert (second.task, second.checkpoints.get().sha256) == (
        "suspicious",
        first.best_checkpoint.sha256,
    )
    with pytest.raises(ConflictError, match="keep its model, task and input size"):
        launch_with_settings(start_from=first, task="birads")
    with pytest.raises(ConflictError, match="cannot score its successor"):
        launch_with_settings(start_from=first, fold=1)


def test_frozen_backbone_uploads_only_the_head_and_caches_features(
    federation, launch_with_settings, workers
):
    first = federation.complete_run(launch_with_settings(preset="pretrained", input_size=128))
    assert first.state == "completed"
    assert first.best_checkpoint.path.stat().st_size < 100_000
    assert has_backbone(load_model(export_best_model(first))[0])

    for worker in workers:
        (
            worker.site.data_directory / "downloads" / first.trainer_options["backbone_sha256"]
        ).unlink()
    assert (
        federation.complete_run(
            launch_with_settings(preset="pretrained", input_size=128, seed=1)
        ).state
        == "completed"
    )
    assert not (
        workers[0].site.data_directory / "downloads" / first.trainer_options["backbone_sha256"]
    ).exists()


def test_frozen_networks_at_one_input_size_do_not_share_cached_features(federation, users, workers):
    dataset = federation.freeze_dataset(federation.create_study(workers[1]))
    for preset in ("pretrained", "best"):
        run = launch_run(
            dataset=dataset, actor=users.coordinator, preset=preset, input_size=128, rounds=1
        )
        assert (federation.complete_run(run).state, run.error) == ("completed", "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "local"}, "Name a hospital"),
        ({"fine_tune": True}, "no pretrained weights"),
        ({"preset": "best", "augment": True}, "cannot augment"),
    ],
)
def test_conflicting_settings_are_rejected(launch_with_settings, settings, message):
    with pytest.raises(ConflictError, match=message):
        launch_with_settings(**settings)
