"""The page: a header and the tabs. A tab's tab.py has its `PANELS`, and its tab.html their `layout`."""

import importlib
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import gradio as gr

from experiments.engine.files.inventory import LocalModel
from experiments.history import users
from experiments.jobs.queue import Queue
from workbench.ui import gradio_internals
from workbench.ui.kit import chart, drift, jobs, model_menu
from workbench.ui.kit.panel import Actions, macros
from workbench.ui.kit.streams import server_functions
from workbench.ui.settings.catalog import catalog, opencl
from workbench.ui.settings.foreign import preset
from workbench.ui.settings.resolved import resolved
from workbench.ui.shell import TABS, Shell

_FOLDER = Path(__file__).parent

HEADER = (
    '<header class="masthead"><h1>Decoding Workbench</h1>'
    "<p>Samplers, beams, pinning and RoPE on your model and your machine, with error bars.</p>"
    '<span class="account" hidden><b></b> <a href="logout">Log out</a></span></header>'
    '<div class="notice warning no-room" role="alert" hidden>A form is too large for the browser to keep, '
    "so a reload would lose its last edits.</div>"
)

# Our scripts are modules, and get from Gradio only what kit/host.js names.
_START = f"""
const selectTab = (tab) => {{ props.value = tab; trigger("select"); }};
const {{ tabs, plotly }} = props;
window.workbenchHost = {{ server, upload, selectTab, tabs, plotly, isDark: {gradio_internals.IS_DARK} }};
for (const script of props.scripts) import(new URL(script, location.href));
"""


def user(_: object = None) -> str:
    return users.logged_in()


def build(queue: Queue, admitted_models: Callable[[], list[LocalModel]]) -> gr.Blocks:
    def models(_: object = None) -> dict[str, model_menu.Groups]:
        return {"model": model_menu.models(admitted_models()), "embedder": model_menu.embedders()}

    panels: dict[str, Actions] = {"chart": chart.ACTIONS, "drift": drift.ACTIONS, "jobs": jobs.ACTIONS}
    for name in TABS:
        panels |= importlib.import_module(f"workbench.ui.{name}.tab").PANELS
    with gr.Blocks(title="Decoding Workbench", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(html_template=HEADER)
        # Apart from the header, since Gradio draws it afresh whenever a script selects a tab.
        host = gr.HTML(
            elem_id="host",
            js_on_load=_START,
            server_functions=[
                *server_functions(Shell(queue), panels),
                catalog,
                models,
                opencl,
                preset,
                resolved,
                user,
            ],
            tabs=list(TABS),
            scripts=[gradio_internals.publish(script) for script in sorted(_FOLDER.rglob("*.js"))],
            # The plotly.js that exports use, so that a chart looks the same on screen and on paper.
            plotly=gradio_internals.publish(Path(str(files("plotly")), "package_data", "plotly.min.js")),
        )
        with gr.Tabs(elem_id="tabs") as tabs:
            for name, title in TABS.items():
                with gr.Tab(title, id=name, elem_id=f"tab-{name}"):
                    layout = macros(f"{name}/tab").layout()
                    gr.HTML(
                        html_template=f'<work-tab name="{name}">{layout}</work-tab>', apply_default_css=False
                    )
        host.select(None, host, tabs, js=gradio_internals.SELECT_TAB, api_visibility="private")
    return page.queue(default_concurrency_limit=None)


def appearance() -> dict[str, object]:
    """Arguments for launching or mounting the page. The fonts are the system's, so nothing is fetched."""
    theme = gr.themes.Base(
        primary_hue="blue",
        neutral_hue="slate",
        font=["system-ui", "-apple-system", "Segoe UI", "sans-serif"],
        font_mono=["ui-monospace", "Menlo", "Consolas", "monospace"],
    ).set(
        body_text_color_subdued="*neutral_600",
        color_accent="*primary_600",
        link_text_color_dark="*primary_400",
        layout_gap="*spacing_xl",
        block_radius="8px",
        input_background_fill="*background_fill_primary",
        input_background_fill_dark="*background_fill_primary",
    )
    styles = [_FOLDER / "page.css", *sorted(_FOLDER.glob("*/*.css"))]
    return {
        "theme": theme,
        "css": gradio_internals.STYLES + "\n".join(file.read_text(encoding="utf-8") for file in styles),
        "footer_links": [],
    }
