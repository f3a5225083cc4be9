"""The page in a real JupyterLab: live, reopened with no kernel, untrusted, and through nbconvert."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import expect

from rocnb import Profile
from tests.synthetic import synthetic
from tests.views.browser import Shown
from tests.views.profiles import kernels, profile

CELLS = [
    "import rocnb\nrocnb.load('first.rocnb')",
    "rocnb.load('second.rocnb').timeline()",
    "explorer = rocnb.load('training.rocnb').explore()\nexplorer",
    "print('selected', len(explorer.selection.dispatches))",
]
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
}


@contextmanager
def jupyterlab(folder):
    """A server that reads none of the user's settings. Gives its address, token and environment."""
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    token = secrets.token_hex()
    env = os.environ | {name: str(folder / name.lower()) for name in homes} | {"JUPYTER_TOKEN": token}
    for name, values in SETTINGS.items():
        path = (
            folder / "jupyter_config_dir/lab/user-settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.extension_manager=readonly"]
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=env, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 90
        while not list(folder.glob("jupyter_runtime_dir/jpserver-*.html")):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        [info] = folder.glob("jupyter_runtime_dir/jpserver-*.json")
        yield json.loads(info.read_text())["url"], token, env
    finally:
        server.terminate()
        server.wait(30)


@pytest.fixture
def lab(tmp_path):
    profile(dispatches=kernels([("alpha", 0, 700), ("alpha", 900, 1000)])).save(tmp_path / "first.rocnb")
    profile(dispatches=kernels([("beta", 0, 3000)])).save(tmp_path / "second.rocnb")
    Profile(synthetic(240)).save(tmp_path / "training.rocnb")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "demo.ipynb")
    with jupyterlab(tmp_path) as server:
        yield server


def command(page, name, **arguments):
    page.evaluate("async (call) => { await jupyterapp.commands.execute(...call) }", [name, arguments])


def output(page, index):
    # Frames get their height in any order, so the nth visible one is not always the nth output.
    frame = page.locator(".rocnb:visible iframe").nth(index)
    expect(frame).to_be_visible(timeout=60_000)
    frame.scroll_into_view_if_needed()
    return Shown(frame.element_handle().content_frame())


def check_both(page):
    first, second = output(page, 0), output(page, 1)
    untouched = second.view
    assert first.click(300, "Stream 0")["Duration"] == "700 ns"
    page.keyboard.press("w")
    page.keyboard.press("d")
    assert first.view[0] > 0
    second.find(".stage").scroll_into_view_if_needed()
    assert second.hover(1500, "Stream 0").startswith("beta\n3.00 µs")
    assert second.view == untouched
    expect(page.locator(".rocnb-static:visible")).to_have_count(0)
    height = page.locator(".rocnb iframe:visible").first.bounding_box()["height"]
    assert height == pytest.approx(first.frame.evaluate("document.body.offsetHeight"), abs=1)
    return first


def test_live_reopened_untrusted_and_converted(lab, tab, tmp_path):
    url, token, env = lab
    page = tab(
        f"{url}doc/tree/demo.ipynb?token={token}", allowed=url, viewport={"width": 1200, "height": 2200}
    )
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    command(page, "notebook:run-all-cells")
    expect(page.locator(".jp-OutputArea-output", has_text="selected 240")).to_be_attached(timeout=60_000)
    first = check_both(page)
    assert page.locator(".jp-Cell").count() == len(CELLS), (
        "a key pressed in the timeline reached the notebook"
    )

    output(page, 2)
    ranges = page.locator(".widget-text", has_text="Range").locator("input")
    ranges.fill("forward")
    ranges.press("Enter")
    expect(page.get_by_text("holds 80 kernels")).to_be_visible(timeout=60_000)
    assert "Kernels\n80" in output(page, 2).find(".figures").inner_text()
    page.locator(".jp-InputPrompt").last.click()
    command(page, "notebook:run-cell")
    expect(page.locator(".jp-OutputArea-output", has_text="selected 80")).to_be_attached(timeout=60_000)

    assert first.find("html").get_attribute("data-theme") == "light"
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    first.find("html[data-theme=dark]").wait_for()

    # Widgets do not outlive their kernel.
    page.locator(".jp-InputPrompt").nth(2).click()
    command(page, "notebook:clear-cell-output")
    command(page, "docmanager:save")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    command(page, "application:close-all")

    def reopen(name):
        command(
            page, "docmanager:open", path=name, kernelPreference={"shouldStart": False, "canStart": False}
        )

    reopen("demo.ipynb")
    assert check_both(page).find("html").get_attribute("data-theme") == "dark"
    assert page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session") is None
    command(page, "application:close-all")

    received = nbformat.read(tmp_path / "demo.ipynb", 4)
    received.cells[0].source += "  # changed by someone else"
    nbformat.write(received, tmp_path / "received.ipynb")
    reopen("received.ipynb")
    expect(page.locator(".jp-OutputArea-output tr", has_text="alpha")).to_contain_text(
        "800 ns", timeout=60_000
    )
    assert page.locator(".jp-OutputArea-output iframe").count() == 0

    # nbconvert's own template would fetch these three.
    offline = [f"--HTMLExporter.{name}=" for name in ("require_js_url", "mathjax_url", "mermaid_js_url")]
    convert = [sys.executable, "-m", "nbconvert", "--to=html", *offline, "demo.ipynb"]
    subprocess.run(convert, cwd=tmp_path, env=env, check=True, capture_output=True)
    check_both(tab((tmp_path / "demo.html").as_uri()))
