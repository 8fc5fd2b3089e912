"""A coordinator's full workflow, against real `mammofed hub` and `mammofed worker` processes."""

import json
import os
import re
import shlex
import shutil
import signal
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from federation.common.ports import find_free_port
from tests.end_to_end.browser_actions import click_button, click_link, find_row, sign_in
from tests.end_to_end.conftest import SCREENSHOT_DIRECTORY
from tests.harness.processes import BackgroundProcess, run_mammofed

PASSWORD = "three-tall-pines"


class Consortium:
    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        port = find_free_port()
        settings = {
            "MAMMOFED_HOME": directory / "hub",
            "MAMMOFED_PORT": port,
            "MAMMOFED_REDIS_PORT": find_free_port(),
        }
        self.url = f"http://127.0.0.1:{port}"
        self.hub = stack.enter_context(BackgroundProcess(directory / "hub.log", "hub", **settings))
        self.hub.wait_for_output("mammofed is at")
        command = ["manage", "createsuperuser", "--noinput", "--username", "cora", "--email", ""]
        run_mammofed(*command, DJANGO_SUPERUSER_PASSWORD=PASSWORD, **settings)

    def enrol_hospital(self, name, command, image_directory):
        """Run the enrolment `command` shown on the page; return the steward's invitation URL."""
        placeholders = {
            "DIR": image_directory,
            "FILE": image_directory / "labels.csv",
            "POLICY": "cleaned",
        }
        arguments = [placeholders.get(argument, argument) for argument in shlex.split(command)[1:]]
        output = run_mammofed(*arguments, MAMMOFED_SITE_HOME=self.directory / name)
        return re.search(r"http\S+/invitations/\S+", output)[0]

    def start_worker(self, name):
        log_file, data_directory = self.directory / f"{name}.log", self.directory / name
        worker = BackgroundProcess(
            log_file, "worker", "--threads", 1, MAMMOFED_SITE_HOME=data_directory
        )
        return self.stack.enter_context(worker)


@pytest.fixture
def consortium(tmp_path):
    with ExitStack() as stack:
        yield Consortium(tmp_path, stack)


def get_curve_points(page, curve):
    script = "(canvas) => Chart.getChart(canvas).data.datasets[0]?.data ?? []"
    return page.locator(f'[data-curve="{curve}"]').evaluate(script)


def test_coordinator_completes_the_workflow_from_sign_in_to_model_download(
    consortium, hospitals, open_tab, check_page
):
    page = open_tab(consortium.url)
    page.goto("/")
    check_page(page, "sign-in")
    sign_in(page, "cora", PASSWORD)
    check_page(page, "studies-empty")

    # Register hospitals, and check that their status becomes online without a reload.
    image_directories = {
        "Eastgate": consortium.directory / "images",
        "Westbrook": hospitals / "west",
    }
    shutil.copytree(hospitals / "north", image_directories["Eastgate"])
    (image_directories["Eastgate"] / "broken.dcm").write_text("not an image")
    links, workers, stewards = {}, {}, {}
    for name, image_directory in image_directories.items():
        click_link(page, "Hospitals")
        click_link(page, "Register a hospital")
        page.get_by_label("Name").fill(name)
        check_page(page, "register")
        click_button(page, "Register")
        expect(page.get_by_text("Awaiting enrolment")).to_be_visible()
        check_page(page, "handover")
        *_, command, worker_command = page.locator(".copy code").all_inner_texts()
        assert worker_command == "mammofed worker"
        links[name] = consortium.enrol_hospital(name, command, image_directory)
        workers[name] = consortium.start_worker(name)
        expect(page.get_by_text("Online", exact=True)).to_be_visible()

    # Check the hospitals' image counts.
    click_link(page, "Hospitals")
    expect(find_row(page, "Eastgate")).to_contain_text(re.compile(r"26\s+104"))
    expect(find_row(page, "Westbrook")).to_contain_text(re.compile(r"10\s+40"))
    check_page(page, "hospitals")
    click_link(page, "Eastgate")
    expect(find_row(page, "Unreadable file: not DICOM")).to_contain_text("1")
    check_page(page, "hospital")
    workers["Eastgate"].wait_for_output("Indexed 105 files: 1 unreadable")

    # Create a study, which each steward accepts.
    click_link(page, "Studies")
    click_link(page, "Create a study")
    page.get_by_label("Name").fill("Screening pilot")
    page.get_by_label("Eastgate").select_option("Trains and tests")
    page.get_by_label("Westbrook").select_option("Test-only")
    check_page(page, "create-study")
    click_button(page, "Create the study")
    expect(page.get_by_text("Not accepted yet")).to_have_count(2)
    for name, link in links.items():
        steward = stewards[name] = open_tab(consortium.url)
        steward.goto(link)
        check_page(steward, "invitation")
        steward.get_by_label("Username").fill(f"steward-{name}")
        for field in steward.get_by_label("Password").all():
            field.fill(PASSWORD)
        click_button(steward, "Join")
        check_page(steward, "steward")
        click_button(steward, "Accept")
    expect(page.get_by_text("Accepted", exact=True)).to_have_count(2)
    expect(page.get_by_text("Indexed")).to_have_count(2)
    check_page(page, "study")

    # Check the exclusion reasons, and preview cleaned images.
    click_link(page, "Next: curate")
    for reason in ("Implant", "BI-RADS 0", "BI-RADS 6"):
        expect(page.locator(".flow")).to_contain_text(
            re.compile(rf"study's rules.*{reason}\s+\d", re.S)
        )
    check_page(page, "curate")
    click_link(page, "Preview cleaned images")
    expect(page.locator(".film img").first).to_have_js_property("naturalWidth", 256)
    check_page(page, "gallery")
    page.get_by_label("Filters").get_by_label("Reason").select_option("BI-RADS 6")
    page.wait_for_url(re.compile("reason=birads_6"))
    expect(page.locator(".gallery li").first).to_contain_text("Excluded")

    # Freeze.
    click_link(page, "Freeze")
    check_page(page, "freeze")
    click_button(page, "Freeze")
    expect(find_row(page, "Westbrook")).to_contain_text("Test only")
    check_page(page, "dataset")

    # Check the validation error for an invalid setting, then launch.
    click_link(page, "Next: train")
    page.get_by_label("Rounds").fill("2000")
    page.get_by_label("Learning rate").fill("7")
    click_button(page, "Launch")
    expect(page.get_by_text("must be above 0 and at most 1")).to_be_visible()
    check_page(page, "launch")
    page.get_by_label("Learning rate").fill("0.001")
    page.get_by_label("Local epochs").fill("4")
    click_button(page, "Launch")

    # Check live updates. Neither a reload nor a crash of the web process loses curve points.
    expect(page.locator(".activity")).to_contain_text(re.compile(r"[1-9]\d?%"))
    expect(page.get_by_text(re.compile(r"Round ([4-9]|\d\d+) of 2000"))).to_be_visible()
    expect(page.get_by_text(re.compile(r"About .* left"))).to_be_visible()
    initial_points = get_curve_points(page, "loss")
    assert [point["x"] for point in initial_points[:3]] == [1, 2, 3]
    page.reload()
    check_page(page, "run-live")
    assert get_curve_points(page, "loss")[: len(initial_points)] == initial_points
    web_pid = next(
        pid for pid, line in consortium.hub.list_children().items() if "web_server" in line
    )
    os.kill(web_pid, signal.SIGKILL)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    point_count = len(get_curve_points(page, "loss"))
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    while len(current_points := get_curve_points(page, "validation.loss")) < point_count + 2:
        expect(page.locator("#run .status")).to_have_text("Training")
        page.wait_for_timeout(200)
    assert [point["x"] for point in current_points] == list(range(1, len(current_points) + 1))

    # The page names the hospital that blocks the round, and the run can be paused.
    run_mammofed("pause", "--home", consortium.directory / "Eastgate")
    expect(page.get_by_text(re.compile("Waiting for Eastgate since"))).to_be_visible()
    check_page(page, "run-waiting")
    click_link(page, "If a hospital stays away")
    check_page(page, "waiting")
    click_button(page, "Save")
    click_button(page, "Pause")
    run_mammofed("resume", "--home", consortium.directory / "Eastgate")
    expect(page.locator("#run .status")).to_have_text("Paused")
    check_page(page, "run-paused")
    click_button(page, "Resume")
    expect(page.locator("#run .status").first).to_have_text("Training")
    click_button(page, "Cancel the run")
    expect(page.get_by_text("Cancelled")).to_be_visible()

    # Complete a second run, check its metrics, and predict with its model.
    click_link(page, "Train")
    click_link(page, "Launch a run")
    page.get_by_label("Rounds").fill("8")
    click_button(page, "Launch")
    expect(page.get_by_role("heading", name="Test scores")).to_be_visible()
    expect(find_row(page, "Eastgate")).to_contain_text(re.compile(r"Westbrook\s*test-only"))
    expect(find_row(page, "Weighted F1, majority baseline")).to_contain_text(
        re.compile(r"\d\.\d{3}")
    )
    check_page(page, "run-completed")
    with page.expect_download() as download:
        click_link(page, "Download the model")
    predictions = run_mammofed("predict", download.value.path(), hospitals / "west")
    assert sum("probabilities" in json.loads(line) for line in predictions.splitlines()) >= 30
    click_link(page, "Train")
    check_page(page, "runs")
    click_link(page, "API")
    click_button(page, "Create a token")
    check_page(page, "api-tokens")
    click_link(page, "REST API")
    page.locator('[data-path="/api/v1/audit/"]').click()
    click_button(page, "Try it out")
    click_button(page, "Execute")
    expect(page.get_by_text("api_token.created")).to_be_visible()
    page.screenshot(path=SCREENSHOT_DIRECTORY / "api-docs.png")

    # Visit the member, audit trail, user and account pages.
    click_link(page, "Studies")
    click_link(page, "Screening pilot")
    click_link(page, "Members")
    click_button(page, "Make a link")
    check_page(page, "members")
    click_link(page, "Audit trail of this study")
    expect(find_row(page, "Model downloaded")).to_contain_text("cora")
    check_page(page, "audit")
    click_link(page, "People")
    check_page(page, "people")
    click_link(page, "cora")
    check_page(page, "account")
    click_link(page, "Set up")
    click_link(page, "Activate")
    page.get_by_label("Password").fill(PASSWORD)
    click_button(page, "Confirm")
    check_page(page, "two-factor")

    # A steward reads the egress log and leaves the study.
    steward = stewards["Eastgate"]
    click_link(steward, "What left")
    expect(find_row(steward, "Model weights")).to_contain_text("MB")
    check_page(steward, "departures")
    steward.go_back()
    click_button(steward, "Leave")
    expect(steward.get_by_text("Left on")).to_be_visible()
