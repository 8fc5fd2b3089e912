"""Run the paper's experiment, register a model, and run inference as a clinician."""

import re
import shutil

import onnxruntime
from playwright.sync_api import expect

from tests.end_to_end.browser_actions import click_button, click_link, find_row, sign_in
from tests.harness.processes import BackgroundProcess


def download_bytes(page, start_download):
    with page.expect_download() as download:
        start_download()
    return download.value.path().read_bytes()


def test_coordinator_runs_the_experiment_and_clinician_runs_its_model(
    hospitals, tmp_path, open_tab, check_page
):
    image_directory = tmp_path / "data"
    for name in ("north", "west"):
        shutil.copytree(hospitals / name, image_directory / name)
    labels_file = image_directory / "west" / "labels.csv"
    labels_file.write_text("\n".join(labels_file.read_text().splitlines()[:-8]))

    with BackgroundProcess(
        tmp_path / "log", "demo", "--data", image_directory, "--home", tmp_path / "home"
    ) as demo:
        startup_output = demo.wait_for_output("Ctrl-C")
        url = re.search(r"mammofed is at (\S+)", startup_output)[1]
        passwords = dict(re.findall(r"^  (\S+) +(\w{16})$", startup_output, re.MULTILINE))
        page = open_tab(url)
        sign_in(page, "coordinator", passwords["coordinator"])
        click_link(page, "Hospitals")
        expect(find_row(page, "repository")).to_contain_text("Indexed")

        click_link(page, "Studies")
        page.get_by_role("link", name="seed 0").click()
        click_link(page, "Freeze")
        click_button(page, "Freeze")
        click_link(page, "Train")
        click_link(page, "The paper's experiment")
        page.get_by_label("Total epochs").fill("10")
        check_page(page, "40-paper")
        click_button(page, "Launch every arm")
        expect(page.get_by_text("of 10 runs have ended")).to_be_visible()
        expect(page.get_by_text("runs have ended")).to_be_hidden(timeout=240_000)
        expect(page.get_by_role("heading", name="Gap from centralised")).to_be_visible()
        expect(page.get_by_role("heading", name="What curation and")).to_be_visible()
        expect(find_row(page, "Federated, 5")).to_contain_text(
            re.compile(r"\d\.\d{3}\s*\d\.\d\d to")
        )
        check_page(page, "41-experiment")
        assert b"gap_low" in download_bytes(page, lambda: click_link(page, "Download CSV"))
        assert download_bytes(page, page.get_by_text("PNG").first.click).startswith(b"\x89PNG")

        page.get_by_role("link", name="Federated, 5").first.click()
        check_page(page, "42-run")
        assert b"west,,kappa," in download_bytes(
            page, lambda: click_link(page, "Test scores as CSV")
        )
        click_link(page, "Compare with others")
        with page.expect_navigation():
            page.get_by_label("Run 3").check()
        expect(find_row(page, "Local epochs")).to_be_visible()
        expect(page.get_by_role("row").filter(has_text="Batch size")).to_have_count(0)
        check_page(page, "43-compare")

        click_link(page, "Run 4")
        click_link(page, "Clone")
        expect(page.get_by_label("Local epochs")).to_have_value("2")
        page.get_by_text("Strategy and more").click()
        check_page(page, "44-launch")
        page.go_back()
        page.get_by_label("Model's name").fill("Pilot")
        click_button(page, "Register")
        page.get_by_label("Hospital", exact=True).select_option("west")
        click_button(page, "Evaluate")
        expect(page.locator("#evaluations tbody")).to_contain_text(re.compile(r"\d\.\d{3}"))
        check_page(page, "45-model")
        session = onnxruntime.InferenceSession(
            download_bytes(page, lambda: click_link(page, "ONNX"))
        )
        assert session.get_outputs()[0].name == "probabilities"
        click_link(page, "Continue training")
        page.get_by_label("Rounds").fill("1")
        click_button(page, "Launch")
        expect(page.get_by_role("heading", name="Test scores")).to_be_visible()
        expect(page.locator(".facts").last).to_contain_text("Run 4")
        click_link(page, "Model")
        check_page(page, "46-models")

        clinician = open_tab(url)
        sign_in(clinician, "west-clinician", passwords["west-clinician"])
        click_link(clinician, "Run a model")
        click_button(clinician, "Run it")
        predictions = download_bytes(clinician, lambda: click_link(clinician, "Download CSV"))
        assert predictions.decode("utf-8-sig").startswith("id,side,view,birads,suspicious,p(1)")
        check_page(clinician, "47-infer")
