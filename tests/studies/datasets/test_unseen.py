"""No metric includes a patient that the model has seen, and no image changes its split."""

import shutil
from itertools import count

import pytest

from federation.common.errors import ConflictError
from federation.worker.store.database import Store
from studies.core.services import accept_study, set_study_hospitals
from studies.datasets.manifests import read_labelled_images, read_manifest
from studies.datasets.models import LinkKind, PatientLink, SplitHistory
from studies.registry.services import request_evaluation
from studies.runs.models import Run
from studies.runs.services import launch_run
from tests.studies.datasets.label_tables import (
    edit_label_table,
    read_label_table,
    write_label_table,
)


class Scenario:
    """One hospital with the ids 001 to 012, a dataset, and a registered model of that dataset.

    The first image of each patient is absent until `add_late_images`. A patient is identified here
    by the original id, regardless of later changes to the label table.
    """

    def __init__(self, federation):
        self.federation, self.actor = federation, federation.users.coordinator
        self.worker = federation.add_hospital(min_patients=1)
        numbers, ids = count(1), {}
        self.patient_by_file, self._late_files = {}, {}
        for row in read_label_table(self.worker):
            if row["patient"] not in ids:
                ids[row["patient"]] = f"{next(numbers):03}"
                path = self.worker.image_directory / row["file"]
                self._late_files[path] = path.read_bytes()
                path.unlink()
            self.patient_by_file[row["file"]] = ids[row["patient"]]
        self.set_ids(lambda patient, row: patient)
        self.study = federation.create_study(self.worker)
        self._patient_by_image = {}
        self.dataset = federation.freeze_dataset(self.study, test_percent=40)
        self.run = self.launch_scenario_run()
        self.train, self.validation, self.test = (
            sorted(self.get_patients(self.run, split)) for split in ("train", "validation", "test")
        )

    def launch_scenario_run(self, **settings):
        return launch_run(**{"dataset": self.dataset, "actor": self.actor, "rounds": 1} | settings)

    def set_ids(self, compute_id):
        """Set each row's id to `compute_id(original id, row)`, and reindex."""
        edit_label_table(
            self.worker,
            lambda row: row | {"patient": compute_id(self.patient_by_file[row["file"]], row)},
        )

    def replace_ids(self, replacements):
        self.set_ids(lambda patient, row: replacements.get(patient, patient))

    def add_late_images(self):
        for path, content in self._late_files.items():
            path.write_bytes(content)

    def is_late_row(self, row):
        return self.worker.image_directory / row["file"] in self._late_files

    def delete_early_images(self, patient):
        for row in read_label_table(self.worker):
            if self.patient_by_file[row["file"]] == patient and not self.is_late_row(row):
                (self.worker.image_directory / row["file"]).unlink()

    def copy_image(self, source_patient, target_patient):
        """Copy an image of `source_patient` to `target_patient`.

        The copy sorts first, so it is assigned the pseudonym of the original.
        """
        rows = read_label_table(self.worker)
        source = next(r for r in rows if r["patient"] == source_patient and not self.is_late_row(r))
        directory, name = self.worker.image_directory, "images/0-copy.dcm"
        shutil.copy(directory / source["file"], directory / name)
        self.patient_by_file[name] = source_patient
        write_label_table(self.worker, [*rows, source | {"file": name, "patient": target_patient}])

    def get_patients(self, run, split):
        return self.read_patients(run.participants.get().manifest_hash, split)

    def read_patients(self, manifest_hash, split):
        with Store(self.worker.site.data_directory) as store:
            for entry in store.list_entries():
                self._patient_by_image[entry.image] = self.patient_by_file[entry.path]
        return {
            self._patient_by_image[row.image] for row in read_manifest(manifest_hash).splits[split]
        }

    def register_model(self):
        """Register `run` as completed, without training it."""
        self.run.checkpoints.create(round=0, sha256="0" * 64)
        return self.study.models.create(
            name="Model",
            number=1,
            run=self.run,
            sha256="0" * 64,
            software={},
            registered_by=self.actor,
        )

    def get_evaluated_patients(self):
        version = self.study.models.first() or self.register_model()
        job = request_evaluation(
            version=version, hospital=self.worker.hospital, actor=self.actor
        ).job
        job.hospital.jobs.filter(pk=job.pk).update(state="withdrawn")
        return sorted(self.read_patients(job.request["manifest"], "test"))

    def refreeze_dataset(self):
        """Freeze a dataset, assert that no image changed split; return patients by split."""
        partition = self.federation.freeze_dataset(self.study, seed=7).partitions.get()
        before = read_labelled_images(self.dataset.partitions.get().manifest_hash)
        after = read_labelled_images(partition.manifest_hash)
        assert all(before[image].split == after[image].split for image in before.keys() & after)
        return [
            sorted(self.read_patients(partition.manifest_hash, split))
            for split in ("train", "validation", "test")
        ]


@pytest.fixture
def scenario(federation):
    return Scenario(federation)


def drop_leading_zeros(scenario):
    scenario.add_late_images()
    scenario.set_ids(lambda patient, row: patient.lstrip("0"))


def add_images_with_variant_ids(scenario):
    scenario.delete_early_images(scenario.train[0])
    scenario.worker.index_images()
    scenario.add_late_images()
    scenario.set_ids(
        lambda patient, row: patient.lstrip("0") if scenario.is_late_row(row) else patient
    )


def rename_ids_and_withdraw_images(scenario):
    scenario.add_late_images()
    scenario.worker.index_images()
    scenario.delete_early_images(scenario.train[0])
    scenario.set_ids(lambda patient, row: f"N{patient}")


def add_images_under_former_ids(scenario):
    scenario.set_ids(lambda patient, row: f"N{patient}")
    scenario.add_late_images()
    scenario.set_ids(lambda patient, row: patient if scenario.is_late_row(row) else f"N{patient}")


def split_ids(scenario):
    scenario.add_late_images()
    scenario.worker.index_images()
    scenario.set_ids(lambda patient, row: f"N{patient}" if scenario.is_late_row(row) else patient)


def permute_patient_ids(scenario):
    scenario.add_late_images()
    scenario.set_ids(lambda patient, row: str(int(patient) % 12 + 1))


def correct_a_placeholder_id(scenario):
    scenario.set_ids(lambda patient, row: "0" if row["view"] == "CC" else patient)
    scenario.set_ids(lambda patient, row: f"N{patient}")


def undo_a_merge(scenario):
    scenario.replace_ids({scenario.train[0]: scenario.test[0]})
    scenario.replace_ids({})


@pytest.mark.parametrize(
    "change_ids",
    [
        drop_leading_zeros,
        add_images_with_variant_ids,
        rename_ids_and_withdraw_images,
        add_images_under_former_ids,
        split_ids,
        permute_patient_ids,
        correct_a_placeholder_id,
        undo_a_merge,
    ],
)
def test_change_of_ids_alters_neither_the_unseen_patients_nor_the_splits(scenario, change_ids):
    change_ids(scenario)
    assert scenario.get_evaluated_patients() == scenario.test
    assert scenario.refreeze_dataset() == [scenario.train, scenario.validation, scenario.test]


@pytest.mark.parametrize("cause", ["merge into train", "merge into test", "copy"])
def test_test_patient_linked_to_a_training_patient_is_never_evaluated(scenario, client, cause):
    trained, tested, *other_tested = scenario.train[0], *scenario.test
    if cause == "copy":
        scenario.copy_image(trained, tested)
    else:
        scenario.replace_ids(
            {tested: trained} if cause == "merge into train" else {trained: tested}
        )

    assert scenario.get_evaluated_patients() == other_tested
    assert sorted(scenario.get_patients(scenario.launch_scenario_run(), "test")) == other_tested
    assert scenario.refreeze_dataset() == [scenario.train, scenario.validation, other_tested]
    client.force_login(scenario.actor)
    page = client.get(scenario.study.datasets.first().get_absolute_url()).text
    assert "This version leaves out 3" in page


def test_fold_excludes_a_patient_who_is_merged_with_one_of_its_training_patients(scenario):
    first = scenario.launch_scenario_run(fold=1)
    trained = min(scenario.get_patients(first, "train"))
    tested, *other_tested = sorted(scenario.get_patients(first, "test"))
    scenario.replace_ids({tested: trained})
    assert (
        sorted(scenario.get_patients(scenario.launch_scenario_run(fold=1), "test")) == other_tested
    )


def test_launch_is_rejected_if_too_few_unseen_patients_remain(scenario):
    scenario.replace_ids(dict.fromkeys(scenario.test, scenario.train[0]))
    with pytest.raises(ConflictError, match="patients in the test split also shape the model"):
        scenario.launch_scenario_run()


def test_validation_excludes_a_patient_who_is_merged_with_a_training_patient(scenario):
    scenario.replace_ids({scenario.validation[0]: scenario.train[0]})
    assert (
        sorted(scenario.get_patients(scenario.launch_scenario_run(), "validation"))
        == scenario.validation[1:]
    )


def test_merge_during_a_run_is_applied_to_its_test_round_and_its_successor(federation, scenario):
    scenario.replace_ids({scenario.test[0]: scenario.train[0]})
    run = federation.complete_run(scenario.run)
    assert run.state == "completed"
    assert sorted(scenario.get_patients(run, "test")) == scenario.test[1:]

    scenario.replace_ids({scenario.test[1]: scenario.validation[0]})
    successor = scenario.launch_scenario_run(start_from=run)
    assert scenario.get_patients(successor, "test") == set(scenario.test) - {scenario.test[1]}


def test_splits_of_release_0_2_1_are_preserved_per_image(scenario):
    SplitHistory.objects.all().delete()
    PatientLink.objects.all().delete()
    permute_patient_ids(scenario)
    assert scenario.refreeze_dataset() == [scenario.train, scenario.validation, scenario.test]


def test_older_test_dataset_is_filtered_after_a_test_only_hospital_starts_training(federation, api):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    study = federation.create_study(east, test_only=[north])
    first = federation.freeze_dataset(study)
    hospitals = {east.hospital: False, north.hospital: False}
    set_study_hospitals(study=study, hospitals=hospitals, actor=federation.users.coordinator)
    participation = study.participations.get(accepted_at=None)
    accept_study(participation=participation, actor=None, terms_digest=participation.terms_digest)
    federation.run_open_jobs()
    second = federation.freeze_dataset(study)

    run = launch_run(dataset=second, test_dataset=first, actor=federation.users.coordinator)
    splits = read_manifest(run.participants.get(hospital=north.hospital).manifest_hash).splits
    partition = second.partitions.get(hospital=north.hospital)
    expected_rows = read_manifest(partition.manifest_hash).splits["test"]
    assert [row.image for row in splits["test"]] == [row.image for row in expected_rows]

    response = api.post(f"/api/v1/datasets/{first.pk}/experiment/", {"total_epochs": 10})
    assert response.status_code == 201
    arms = Run.objects.filter(entry__isnull=False)
    assert not arms.filter(participants__hospital=north.hospital, participants__trains=True)


def test_link_between_two_hospitals_excludes_the_patient_from_testing(federation):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    dataset = federation.freeze_dataset(federation.create_study(east, test_only=[north]))
    east_splits, north_splits = (
        read_manifest(partition.manifest_hash).splits for partition in dataset.partitions.all()
    )
    copy = north_splits["test"][0]
    PatientLink.objects.create(
        hospital=north.hospital,
        kind=LinkKind.DUPLICATE,
        source=copy.image,
        target=east_splits["train"][0].image,
    )
    run = launch_run(dataset=dataset, actor=federation.users.coordinator)
    splits = read_manifest(run.participants.get(hospital=north.hospital).manifest_hash).splits
    assert splits["test"] == [row for row in north_splits["test"] if row.patient != copy.patient]
