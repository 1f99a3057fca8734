"""The page: a header and the tabs. Each tab's module, or its package's tab.py, has `build(shell)`."""

import importlib
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.jobs.queue import Queue
from workbench.ui.shell import TABS, Shell

_FOLDER = Path(__file__).parent

HEADER = (
    '<header class="masthead"><h1>Decoding Workbench</h1>'
    "<p>Samplers, beams, pinning and RoPE on your model and your machine, with error bars.</p></header>"
)


def build(queue: Queue) -> gr.Blocks:
    with gr.Blocks(title="Decoding Workbench", analytics_enabled=False, fill_width=True) as page:
        shell = Shell(queue)
        header = gr.HTML(HEADER, js_on_load=(_FOLDER / "page.js").read_text(encoding="utf-8"))
        address = gr.Textbox(visible=False)
        shell.tabs = gr.Tabs(elem_id="tabs")
        with shell.tabs:
            for name, title in TABS.items():
                with gr.Tab(title, id=name, elem_id=f"tab-{name}") as shell.own_tabs[name]:
                    module = f"{name}.tab" if (_FOLDER / name / "tab.py").exists() else name
                    importlib.import_module(f"workbench.ui.{module}").build(shell)
        page.load(shell.follow, address, shell.navigation, js="() => location.search", show_progress="hidden")
        shell.tabs.change(None, js="() => { window.scrollTo(0, 0); }")

        def follow_link(clicked: gr.EventData) -> dict[Any, Any]:
            return shell.follow(str(clicked.address))

        header.click(follow_link, None, shell.navigation, show_progress="hidden", trigger_mode="multiple")
    for handler in page.fns.values():
        handler.api_visibility = "private"
    return page.queue(default_concurrency_limit=None)


def appearance() -> dict[str, object]:
    """Arguments for launching or mounting the page. The fonts are the system's, so nothing is fetched."""
    theme = gr.themes.Base(
        primary_hue="blue",
        neutral_hue="slate",
        font=["system-ui", "-apple-system", "Segoe UI", "sans-serif"],
        font_mono=["ui-monospace", "Menlo", "Consolas", "monospace"],
    ).set(
        button_primary_background_fill="*primary_600",
        button_primary_text_color="white",
        body_text_color_subdued="*neutral_500",
        link_text_color_dark="*primary_400",
        layout_gap="*spacing_xl",
        block_radius="8px",
        block_title_text_size="*text_sm",
        input_radius="6px",
        input_padding="*spacing_md *spacing_lg",
        input_border_width="1px",
        input_background_fill="*background_fill_primary",
        input_background_fill_dark="*background_fill_primary",
        input_border_color_focus="*color_accent",
        input_border_color_focus_dark="*color_accent",
        button_border_width="1px",
        button_small_padding="*spacing_md *spacing_xl",
        button_secondary_background_fill="*background_fill_secondary",
        button_secondary_background_fill_dark="*background_fill_secondary",
        button_secondary_border_color="*border_color_primary",
        button_secondary_border_color_dark="*border_color_primary",
    )
    styles = sorted((_FOLDER / "styles").glob("*.css"), key=lambda file: (file.stem != "base", file.stem))
    return {
        "theme": theme,
        "css": "\n".join(file.read_text(encoding="utf-8") for file in styles),
        "footer_links": [],
    }
