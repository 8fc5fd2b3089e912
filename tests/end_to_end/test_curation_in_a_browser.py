"""The curation workflows of a steward, a clinician and a coordinator, in the demo."""

import re

import pytest
from playwright.sync_api import expect

from tests.end_to_end.browser_actions import click_button, click_link, find_row, sign_in
from tests.harness.processes import BackgroundProcess


@pytest.fixture(scope="module")
def demo(hospitals, tmp_path_factory):
    directory = tmp_path_factory.mktemp("curation")
    with BackgroundProcess(
        directory / "log", "demo", "--data", hospitals, "--home", directory / "home"
    ) as process:
        startup_output = process.wait_for_output("Stop everything")
        passwords = dict(re.findall(r"^  (\S+) +(\w{16})$", startup_output, re.MULTILINE))
        yield re.search(r"mammofed is at (\S+)", startup_output)[1], passwords


@pytest.fixture
def open_user_page(demo, open_tab):
    def open_signed_in_page(username):
        page = open_tab(demo[0])
        sign_in(page, username, demo[1][username])
        return page

    return open_signed_in_page


def get_active_case(page):
    case = page.locator(".case:not([inert])")
    expect(case).to_be_visible()
    return case


def press_review_key(page, key_name, expected_message):
    """Press `key_name`; wait for `expected_message` and for the next case to be displayed."""
    previous_case_id = get_active_case(page).get_attribute("data-case")
    page.keyboard.press(key_name)
    expect(page.locator("#review-status")).to_contain_text(expected_message)
    expect(get_active_case(page)).not_to_have_attribute("data-case", previous_case_id)


def test_clinician_reviews_the_queue_with_the_keyboard(demo, open_user_page, open_tab, check_page):
    steward = open_user_page("east-steward")
    click_link(steward, "Clinicians and stewards")
    click_button(steward, "Make a link")
    check_page(steward, "20-invitation")
    colleague = open_tab(demo[0])
    colleague.goto(steward.locator("code").inner_text())
    colleague.get_by_label("Username").fill("colleague")
    for field in colleague.get_by_label("Password").all():
        field.fill("correct horse battery")
    colleague.locator("main button").click()
    click_link(steward, "Back to the hospital")
    click_link(steward, "Clinicians and stewards")
    expect(find_row(steward, "colleague")).to_be_visible()
    click_link(steward, "Back to the hospital")
    check_page(steward, "21-steward")

    page = open_user_page("east-clinician")
    expect(page.locator(".case")).to_have_count(3)
    first_case_id = get_active_case(page).get_attribute("data-case")
    pending_count = int(page.locator("#waiting").inner_text())
    expect(get_active_case(page).locator(".corner")).to_contain_text("Original")
    expect(get_active_case(page).locator(".spot").first).to_be_visible()
    expect(get_active_case(page).locator(".hanging b")).to_have_text(
        [re.compile(f"^{name}") for name in ("RCC", "LCC", "RMLO", "LMLO")]
    )
    check_page(page, "22-review")

    click_link(colleague, "Review")
    leased_case_ids = [case.get_attribute("data-case") for case in page.locator(".case").all()]
    assert get_active_case(colleague).get_attribute("data-case") not in leased_case_ids
    click_link(colleague, "Past decisions")

    canvas = get_active_case(page).locator(".canvas")
    initial_view_box = canvas.get_attribute("viewBox")
    for name in ("+", "ArrowRight", "i", "o"):
        previous_screenshot = canvas.screenshot()
        page.keyboard.press(name)
        assert canvas.screenshot() != previous_screenshot, name
    canvas.hover()
    page.mouse.down(button="right")
    page.mouse.move(300, 500)
    page.mouse.up(button="right")
    expect(get_active_case(page).locator(".corner")).not_to_contain_text("W 255")
    check_page(page, "23-review-zoomed")
    page.keyboard.press("r")
    expect(get_active_case(page).locator(".corner")).to_contain_text("W 255 L 128")
    assert canvas.get_attribute("viewBox") == initial_view_box

    page.keyboard.press("b")
    page.keyboard.type("5")
    check_page(page, "24-correct")
    page.keyboard.press("Enter")
    expect(get_active_case(page).get_by_role("heading")).to_contain_text("BI-RADS 5")
    page.keyboard.press("v")
    expect(get_active_case(page).locator(".viewer")).not_to_have_attribute(
        "data-image", first_case_id
    )

    press_review_key(page, "k", "Kept.")
    expect(page.locator("#waiting")).to_have_text(str(pending_count - 1))
    press_review_key(page, "u", "Undone.")
    expect(get_active_case(page)).to_have_attribute("data-case", first_case_id)
    expect(page.locator("#waiting")).to_have_text(str(pending_count))
    press_review_key(page, "3", "Excluded: bad scan.")
    press_review_key(page, "s", "Skipped.")

    click_link(page, "Past decisions")
    expect(find_row(page, "Excluded: bad scan")).to_contain_text("east-clinician")
    expect(find_row(page, "Kept: false alarm")).to_contain_text("Undone by east-clinician")
    expect(find_row(page, "Corrected to BI-RADS 5, from the original")).to_contain_text("2 views")
    check_page(page, "25-decisions")


def test_coordinator_curates_harmonises_and_compares_dataset_versions(open_user_page, check_page):
    page = open_user_page("coordinator")
    page.get_by_role("link", name="seed 0").click()
    click_link(page, "Freeze")
    click_button(page, "Freeze")

    click_link(page, "Curate")
    page.get_by_label("BI-RADS 6").select_option("Keep, as 5")
    expect(page.get_by_role("status").last).to_contain_text(re.compile(r"Saved: \+\d"))
    expect(page.locator(".flow")).not_to_contain_text("BI-RADS 6")
    check_page(page, "30-curate")
    with page.expect_download() as download:
        click_link(page, "SVG")
    assert "All images" in download.value.path().read_text()

    click_link(page, "Preview cleaned images")
    page.get_by_label("Hospital").select_option("north")
    page.wait_for_url(re.compile(r"hospital=\d"))
    page.get_by_label("Status").select_option("Included")
    page.wait_for_url(re.compile("status=ok"))
    expect(page.locator(".film img")).to_have_count(48)
    for checkbox in page.locator(".image-checkbox").all()[:3]:
        checkbox.check()
    page.locator(".bulk").get_by_label("Reason").select_option("Doubtful label")
    check_page(page, "31-gallery")
    click_button(page, "Send to review")
    expect(page.get_by_text("Sent to review: doubtful label, for 3 images.")).to_be_visible()
    assert "status=ok" in page.url

    page.locator(".film").first.click()
    expect(page.get_by_text("Inverted, to make air dark.")).to_be_visible()
    expect(page.locator(".corner")).to_contain_text("Cleaned preview")
    page.get_by_label("Reason").select_option("Bad scan")
    click_button(page, "Exclude")
    expect(page.get_by_text("Excluded by coordinators: Bad scan")).to_be_visible()
    expect(page.locator(".canvas")).to_be_visible()
    check_page(page, "32-image")

    click_link(page, "Review")
    expect(find_row(page, "north")).to_contain_text("In the browser, on originals")
    check_page(page, "33-review-progress")

    click_link(page, "Harmonise")
    expect(page.get_by_text("north stores its images inverted")).to_be_visible()
    with page.expect_navigation():
        page.get_by_label("Each image's median and spread", exact=True).check()
    check_page(page, "34-harmonise")

    click_link(page, "Freeze")
    check_page(page, "35-freeze")
    click_button(page, "Freeze")
    check_page(page, "36-dataset")
    click_link(page, "Version 1")
    expect(find_row(page, "Normalisation")).to_contain_text("Each image's median and spread")
    expect(find_row(page, "BI-RADS 6")).to_contain_text("Keep, as 5")
    check_page(page, "37-compare")
