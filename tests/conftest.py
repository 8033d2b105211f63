import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real labelled images. Tests that need it skip without it, except in CI."""
    folder = os.environ.get("WBC_NB_DATA")
    if not folder or not Path(folder).is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("WBC_NB_DATA does not name a folder of real images")
    return Path(folder)


@pytest.fixture(scope="session")
def wbc():
    """Runs the installed command in a process of its own."""
    command = shutil.which("wbc", path=Path(sys.executable).parent) or "wbc"

    def run(*arguments, status=0, **options):
        done = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    run.command = command
    return run


@pytest.fixture
def page():
    """A page in Chromium. The test fails if the page throws an error or asks anything of another machine."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    faults = []
    own = ("file:", "data:", "blob:", "http://127.0.0.1:")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("pageerror", faults.append)
        yield page
        browser.close()
    assert not faults
