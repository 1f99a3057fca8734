"""Each of these fails when Gradio moves something that workbench/ui/gradio_internals.py relies on."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gradio as gr
import httpx
import pytest
from gradio.processing_utils import async_move_files_to_cache
from playwright.sync_api import expect

from workbench.server.access.confinement import Confinement
from workbench.ui import gradio_internals
from workbench.ui import page as app


def test_no_other_module_reaches_into_gradio():
    package = Path(app.__file__).parents[1]
    reaching = re.compile(r"(from|import) gradio\.|__type__|\.gradio-container|\.html-container|data-tab-id")
    sources = (file for file in package.rglob("*") if file.suffix in (".py", ".js", ".css", ".html"))
    assert [file.name for file in sources if reaching.search(file.read_text())] == ["gradio_internals.py"]


def test_gradio_copies_no_file_that_a_value_names(tmp_path, monkeypatch):
    def handed_back(file):
        record = gr.FileData(path=str(file)).model_dump()
        moving = async_move_files_to_cache({"columns": record}, gr.HTML(), postprocess=True)
        # Playwright has an event loop running in this thread.
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, moving).result()

    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "files"))
    assert gradio_internals.transfers() == tmp_path / "files"
    (tmp_path / "workbench.db").write_text("rows")
    assert handed_back(tmp_path / "workbench.db")["columns"]["path"].startswith(str(tmp_path / "files"))

    method = "async_move_resource_to_block_cache"
    monkeypatch.setattr(gr.blocks.Block, method, getattr(gr.blocks.Block, method))
    Confinement(None, tmp_path / "files")
    with pytest.raises(gr.exceptions.InvalidPathError):
        handed_back(tmp_path / "workbench.db")
    assert handed_back(tmp_path / "files/a.csv")["columns"]["path"] == str(tmp_path / "files/a.csv")


def test_the_routes_that_are_let_through_exist():
    schema = gr.routes.App.create_app(gr.Blocks(analytics_enabled=False)).openapi()
    paths = {re.sub(r"\{.*?\}", "x", path) for path in schema["paths"]}
    needed = ["queue/join", "queue/data", "component_server", "upload", "info", "heartbeat/x", "call/x"]
    allowed = set(filter(gradio_internals.needed_routes(["x"]).fullmatch, paths))
    assert allowed >= {"/", "/config", "/assets/x", *(f"/gradio_api/{route}" for route in needed)}
    assert paths - allowed >= {gradio_internals.FILE_ROUTE + "x", "/gradio_api/proxy=x"}


def test_scripts_are_served_as_modules_and_their_neighbours_are_not(server):
    script, source = (
        httpx.get(f"{server.url}/{gradio_internals.served(Path(app.__file__).with_suffix(suffix))}")
        for suffix in (".js", ".py")
    )
    assert "javascript" in script.headers["content-type"]
    assert (script.headers["cache-control"], source.status_code) == ("no-cache", 403)


def test_a_page_keeps_no_heartbeat(server):
    """Any gr.State turns it on, and each tab would then hold one of a browser's six connections for good."""
    assert httpx.get(f"{server.url}/config").json()["connect_heartbeat"] is False


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_script_selects_a_tab_and_knows_the_theme_and_our_styles_apply(page, server, theme):
    page.goto(f"{server.url}/?tab=rate&__theme={theme}")
    expect(page.get_by_role("tab", name="Rate")).to_have_attribute("aria-selected", "true")
    assert page.evaluate(gradio_internals.IS_DARK) == (theme == "dark")
    expect(page.locator(".gradio-container")).to_have_css("max-width", "1560px")
    expect(page.locator(".html-container").first).to_have_css("padding", "0px")
    page.set_viewport_size({"width": 390, "height": 844})
    assert page.locator("work-tab[name=rate]").bounding_box()["width"] > 360
