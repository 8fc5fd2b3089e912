import shutil
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from preprocessing.phantoms import write_hospital

SCREENSHOT_DIRECTORY = Path(__file__).parents[2] / "screenshots"
# Themes differ only in colours, so the dark theme needs only the colour rules.
AXE_OPTIONS_BY_THEME = {
    "light": {"resultTypes": ["violations"]},
    "dark": {"resultTypes": ["violations"], "runOnly": ["color-contrast", "link-in-text-block"]},
}
OFFLINE_BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]


@pytest.fixture(scope="session")
def hospitals(tmp_path_factory):
    """Return a directory of three hospitals: two of different sizes, and one too small to train."""
    root = tmp_path_factory.mktemp("hospitals")
    for name, patient_count in (("east", 36), ("north", 26), ("west", 10)):
        write_hospital(root / name, f"phantom-{name}", seed=2, patient_count=patient_count)
    return root


@pytest.fixture
def open_tab():
    """Yield a function that opens a page in a new browser context.

    A script error or Content Security Policy violation on any page fails the test.
    """
    expect.set_options(timeout=60_000)
    executables = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    errors = []

    def record_policy_violation(message):
        if "Content Security" in message.text:
            errors.append(message)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=next(executables, None), args=OFFLINE_BROWSER_FLAGS
        )

        def open_page(url):
            page = browser.new_context(
                base_url=url, viewport={"width": 1280, "height": 800}
            ).new_page()
            page.set_default_timeout(120_000)  # A click may wait for an ONNX conversion.
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", record_policy_violation)
            page.on("dialog", lambda dialog: dialog.accept())
            return page

        yield open_page
        browser.close()
    assert errors == []


@pytest.fixture
def check_page():
    """Return a function that checks a page's accessibility in both themes and its tablet width.

    The function also saves a screenshot in each theme.
    """
    violations = []

    def check_and_capture_page(page, name):
        for theme, axe_options in AXE_OPTIONS_BY_THEME.items():
            page.screenshot(
                path=SCREENSHOT_DIRECTORY / f"{name}-{theme}.png",
                full_page=True,
                animations="disabled",
            )
            axe_results = Axe().run(page, options=axe_options)
            if axe_results.violations_count:
                violations.append(f"{name}, {theme}: {axe_results.generate_report()}")
            page.evaluate("document.querySelector('[data-theme-switch]').click()")
        page.set_viewport_size({"width": 768, "height": 1024})
        page.wait_for_timeout(100)  # Charts resize on a later frame.
        if page.evaluate("document.documentElement.scrollWidth") > 768:
            violations.append(f"{name} overflows a tablet viewport of 768 px.")
        page.set_viewport_size({"width": 1280, "height": 800})

    yield check_and_capture_page
    assert not violations, "\n".join(violations)
