"""Time the gallery and the review queue in a browser, against a demo on loopback."""

import re
import shutil
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.demo import run_demo

# Each script returns the milliseconds until a frame with the expected content has been painted.
_AWAIT_PAINT = "await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));"
_GALLERY_SCRIPT = f"""async () => {{
  const getImages = () => [...document.querySelectorAll('.film img')];
  while (getImages().length < 48) await new Promise(requestAnimationFrame);
  await Promise.all(getImages().map((image) => image.decode()));
  {_AWAIT_PAINT}
  return performance.now();
}}"""
_NEXT_CASE_SCRIPT = f"""async () => {{
  const getActiveCase = () => document.querySelector('.case:not([inert])');
  const [previousCase, start] = [getActiveCase(), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent('keydown', {{key: 'k', bubbles: true}}));
  while (getActiveCase() === previousCase) await new Promise(requestAnimationFrame);
  {_AWAIT_PAINT}
  return performance.now() - start;
}}"""


def sign_in(browser: Browser, startup_output: str, username: str) -> Page:
    page = browser.new_page(base_url=re.findall(r"mammofed is at (\S+)", startup_output)[0])
    page.goto("/sign-in/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(re.findall(rf"  {username} +(\w+)", startup_output)[0])
    page.keyboard.press("Enter")
    page.get_by_text("Sign out").wait_for()
    return page


def print_timings(title: str, durations: list[float]) -> None:
    first, median, slowest = durations[0], statistics.median(durations), max(durations)
    print(f"| {title} | {first:.0f} | {median:.0f} | {slowest:.0f} |")


@click.command(help=__doc__)
@click.option(
    "--data", "image_directory", type=click.Path(exists=True), default="../shared/data/hospitals"
)
@click.option("--hospital", default="porto", help="Whose queue to work.")
def main(image_directory: Path, hospital: str) -> None:
    with (
        TemporaryDirectory() as data_directory,
        run_demo(image_directory, Path(data_directory)) as startup_output,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = sign_in(browser, startup_output, "coordinator")
        page.goto("/hospitals/")  # Wait for the demo's exports, which would compete for CPU.
        page.get_by_role("row").filter(has_text="repository").get_by_text("Indexed").wait_for(
            timeout=0
        )
        print("| In ms | First | Median | Slowest |\n|---|---|---|---|")
        durations = []
        for page_number in range(1, 8):
            page.goto(f"/studies/1/images/?status=ok&page={page_number}", wait_until="commit")
            durations.append(page.evaluate(_GALLERY_SCRIPT))
        print_timings("A gallery page, until its 48 images are drawn", durations)

        for name in ("curate", "harmonise"):
            durations = []
            for _ in range(5):
                page.goto(f"/studies/1/{name}/")
                durations.append(page.evaluate("performance.getEntries()[0].responseEnd"))
            print_timings(f"The hub's answer for {name.capitalize()}", durations)

        page, durations = sign_in(browser, startup_output, f"{hospital}-clinician"), []
        for _ in range(min(10, int(page.locator("#waiting").inner_text()) - 1)):
            page.wait_for_timeout(1500)  # Simulates the clinician's reading time.
            durations.append(page.evaluate(_NEXT_CASE_SCRIPT))
        print_timings("From a key until the next review image is drawn", durations)


if __name__ == "__main__":
    main()
