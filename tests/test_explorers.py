"""The explorers, live in JupyterLab."""

import os
import secrets
import socket
import subprocess
import sys

import nbformat
import pytest

MOVES = {  # an explorer, the label of a control, and the key that moves it
    "colour()": ("red weight", "End"),
    "sam()": ("rounds", "Home"),
    "watershed()": ("H", "Home"),
    "features()": ("cell", "End"),
    "classify()": ("called", None),
    "tuner(method='benomar')": ("anchor level", "End"),
}


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook with a cell for each explorer, in a JupyterLab of its own."""
    cells = [nbformat.v4.new_code_cell(f"import wbc_nb\nwbc_nb.explore.{call}") for call in MOVES]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "explore.ipynb")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    token = secrets.token_hex(16)
    options = [f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}", "--no-browser", "--allow-root"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    env = os.environ | {f"JUPYTER_{name}_DIR": str(tmp_path / f".{name}") for name in ("CONFIG", "RUNTIME")}
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as server:
        assert any("is running at" in line for line in server.stderr)
        yield f"http://127.0.0.1:{port}/lab/tree/explore.ipynb?token={token}"
        server.terminate()
        server.communicate()


def test_each_control_changes_its_picture(page, lab, tmp_path):
    from playwright.sync_api import expect

    page.set_default_timeout(120_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    for number, (call, (label, key)) in enumerate(MOVES.items()):
        cell = page.locator(f".jp-Cell[data-windowed-list-index='{number}']")
        cell.locator(".cm-content").click()
        page.keyboard.press("Shift+Enter")
        picture = cell.locator("img.widget-image")
        before = picture.get_attribute("src")
        control = cell.locator(".widget-inline-hbox").filter(has=page.get_by_text(label, exact=True))
        if key:
            control.locator(".noUi-handle").press(key)
        else:
            control.locator("select").select_option(index=1)
        expect(picture, call).not_to_have_attribute("src", before, timeout=60_000)
        picture.scroll_into_view_if_needed()
        page.screenshot(path=tmp_path / f"{number}.png")
