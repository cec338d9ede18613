"""The manual's screenshots of the pages of demos.explore. It needs Playwright and Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from demos import explore


def main(output_directory=Path("docs/images")):
    with tempfile.TemporaryDirectory() as page_directory, sync_playwright() as playwright:
        explore.main(Path(page_directory))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1040, "height": 640})
        tab.goto(Path(page_directory, "explorer.html").as_uri())
        tab.click(".box.call")
        tab.select_option("#breadcrumbs select", "9 of 9")
        tab.fill("#search", "attention_weights")
        tab.press("#search", "Enter")
        tab.hover(".heat-map", position={"x": 55, "y": 120})
        tab.screenshot(path=output_directory / "explorer.png")
        tab.goto(Path(page_directory, "training.html").as_uri())
        tab.wait_for_selector(".card")
        tab.screenshot(path=output_directory / "training.png")


if __name__ == "__main__":
    main()
