"""A worker on a restored or copied data directory."""

import pytest

from federation.hospitals.models import Hospital, get_online_cutoff
from federation.hospitals.services import issue_token
from federation.worker.config import edit_config
from federation.worker.egress import Egress
from federation.worker.errors import StaleAttemptError, UnreachableError
from federation.worker.heartbeat import HeartbeatSender
from tests.federation.restore_support import back_up_hub, copy_worker, load_worker, restore_hub
from tests.federation.worker.test_consent import run_command

with_and_without_marker = pytest.mark.parametrize("with_marker", [True, False])


@pytest.fixture
def east_worker(federation):
    worker = federation.add_hospital(previews="full")
    worker.index_images()
    return worker


def change_settings(worker, **settings):
    with edit_config(worker.site.data_directory) as config:
        config.settings = config.settings.model_validate(config.settings.model_dump() | settings)
    return load_worker(worker.site.data_directory)


def disconnect_workers():
    Hospital.objects.update(last_seen_at=get_online_cutoff())


@with_and_without_marker
def test_restored_settings_are_restricted_to_the_last_report(east_worker, tmp_path, with_marker):
    copy = copy_worker(east_worker, tmp_path / "copy", with_marker=with_marker)
    change_settings(east_worker, previews="off", min_patients=20).send_heartbeat()
    disconnect_workers()
    assert copy.send_heartbeat().is_accepted
    settings = load_worker(tmp_path / "copy").site.settings
    assert (settings.previews, settings.min_patients) == ("off", 20)
    assert (east_worker.hospital.previews, east_worker.hospital.min_patients) == ("off", 20)
    assert not (tmp_path / "copy" / "restored").exists()
    change_settings(copy, min_patients=3).send_heartbeat()
    assert east_worker.hospital.min_patients == 3


def test_enrolling_a_restored_directory_does_not_relax_its_policy(
    federation, users, east_worker, tmp_path
):
    copy_worker(east_worker, tmp_path / "copy" / "home")
    change_settings(east_worker, min_patients=20).send_heartbeat()
    token = issue_token(hospital=east_worker.hospital, actor=users.coordinator).token
    federation.enrol_worker("copy", token, east_worker.site.settings).send_heartbeat()
    assert east_worker.hospital.min_patients == 20


def test_opt_out_list_chosen_after_the_backup_blocks_the_worker(east_worker, tmp_path):
    copy = copy_worker(east_worker, tmp_path / "copy")
    (tmp_path / "opt-outs.txt").write_text("phantom-east-0003")
    change_settings(east_worker, opt_outs=tmp_path / "opt-outs.txt").send_heartbeat(starting=True)
    disconnect_workers()
    copy.send_heartbeat()
    copy.run_open_jobs()
    assert east_worker.hospital.block_reason == "settings_outdated"
    assert [job.state for job in east_worker.list_open_jobs()] == ["queued"]
    assert "was restored or copied" in run_command(copy, "export", tmp_path / "bundles")
    run_command(copy, "resume")
    copy.send_heartbeat()
    assert east_worker.hospital.connection_status == "online"


def test_restored_directory_exports_nothing_before_its_first_heartbeat(east_worker, tmp_path):
    copy = copy_worker(east_worker, tmp_path / "copy")
    assert "was restored" in run_command(copy, "export", tmp_path / "bundles")
    assert not (tmp_path / "bundles").exists()


@with_and_without_marker
def test_second_worker_neither_clears_the_pause_nor_claims_a_job(
    federation, api, east_worker, tmp_path, with_marker
):
    federation.launch_run(east_worker)
    copy = copy_worker(east_worker, tmp_path / "copy", with_marker=with_marker)
    run_command(east_worker, "pause")
    east_worker.send_heartbeat()

    assert copy.send_heartbeat(starting=True).is_duplicate
    with pytest.raises(StaleAttemptError):
        copy.create_attempt().claim_job()
    hospital = api.get(f"/api/v1/hospitals/{east_worker.hospital.pk}/").json()
    assert (hospital["presence"], "second worker" in hospital["warnings"][0]) == ("paused", True)

    disconnect_workers()
    copy.send_heartbeat(starting=True)
    assert (copy.site.is_paused, east_worker.hospital.connection_status) == (True, "paused")
    assert east_worker.send_heartbeat().is_duplicate


def test_restarted_worker_is_accepted_immediately(east_worker):
    assert load_worker(east_worker.site.data_directory).send_heartbeat(starting=True).is_accepted


def test_moved_worker_with_new_paths_finishes_the_run(federation, east_worker, tmp_path):
    run = federation.launch_run(east_worker)
    images = east_worker.image_directory.rename(tmp_path / "moved")
    copy = copy_worker(east_worker, tmp_path / "copy")
    federation.workers = [change_settings(copy, images=images, labels=images / "labels.csv")]
    disconnect_workers()
    federation.workers[0].send_heartbeat(starting=True)
    assert federation.complete_run(run).state == "completed"


def test_restored_hub_does_not_reapply_a_stale_pause_state(east_worker):
    run_command(east_worker, "pause")
    east_worker.send_heartbeat()
    backup = back_up_hub()
    run_command(east_worker, "resume")
    east_worker.send_heartbeat()
    restore_hub(backup)
    east_worker.send_heartbeat()
    assert (east_worker.site.is_paused, east_worker.hospital.connection_status) == (False, "online")


def test_enrolling_a_copied_directory_does_not_drop_later_settings(
    federation, users, east_worker, tmp_path
):
    copy_worker(east_worker, tmp_path / "copy" / "home", with_marker=False)
    (tmp_path / "opt-outs.txt").write_text("phantom-east-0003")
    change_settings(
        east_worker, opt_outs=tmp_path / "opt-outs.txt", min_patients=20
    ).send_heartbeat()
    token = issue_token(hospital=east_worker.hospital, actor=users.coordinator).token
    federation.enrol_worker("copy", token, east_worker.site.settings).send_heartbeat()
    assert east_worker.hospital.block_reason == "settings_outdated"
    assert load_worker(tmp_path / "copy" / "home").site.settings.min_patients == 20


@pytest.mark.parametrize("directory_name", ["east", "new"])
def test_current_or_new_directory_enrols_with_its_own_settings(
    federation, users, east_worker, directory_name
):
    change_settings(east_worker, min_patients=20).send_heartbeat()
    token = issue_token(hospital=east_worker.hospital, actor=users.coordinator).token
    worker = federation.enrol_worker(directory_name, token, east_worker.site.settings)
    assert worker.send_heartbeat().is_accepted
    assert (worker.hospital.connection_status, worker.hospital.min_patients) == ("online", 2)


@pytest.mark.parametrize(("is_restarted", "expected_status"), [(False, "online"), (True, "paused")])
def test_resume_after_a_lost_response_is_not_undone_silently(
    east_worker, monkeypatch, caplog, is_restarted, expected_status
):
    sender = HeartbeatSender(east_worker.site)
    send_heartbeat = Egress.send_heartbeat

    def drop_response(egress, request):
        send_heartbeat(egress, request)
        raise UnreachableError("Injected timeout.")

    with monkeypatch.context() as patch:
        patch.setattr(Egress, "send_heartbeat", drop_response)
        for command in ("pause", "resume"):
            run_command(east_worker, command)
            with pytest.raises(UnreachableError):
                sender.send_heartbeat()
    (HeartbeatSender(east_worker.site) if is_restarted else sender).send_heartbeat()
    assert east_worker.hospital.connection_status == expected_status
    assert ("last report says paused" in caplog.text) == is_restarted
