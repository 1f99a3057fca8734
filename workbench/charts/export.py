"""A figure as a file's bytes, made without the network."""

import base64
import json
from pathlib import Path

from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from experiments import limits
from experiments.errors import InputError, WorkbenchError, one_line, suggestion
from workbench.charts.canvas import WIDTH, fit_notes

IMAGE_FORMATS = ("png", "svg", "pdf")
FORMATS = (*IMAGE_FORMATS, "html")
PNG_SCALE = 2
"""Dots for each pixel of the chosen size, so that a PNG is sharp in print."""
SMALLEST_SIDE = 200

CHROME_HINT = (
    "PNG, SVG and PDF need Chrome or Chromium: install one (on Debian, apt install chromium) or run "
    "kaleido_get_chrome. HTML export works without it"
)

# Nothing in an exported page may load from anywhere else.
PAGE_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
PLOT_CONFIG = {"displaylogo": False, "responsive": True, "showSendToCloud": False}


def render(figure: Figure, format: str, width: int | None = None, height: int | None = None) -> bytes:
    """The size is in pixels. Without one, the figure keeps the height that its content needs."""
    if format not in FORMATS:
        raise InputError(f"unknown chart format {format!r}: {suggestion(format, FORMATS)}")
    check_size(width, height)
    sized = Figure(figure)
    fit_notes(sized, int(width or WIDTH))
    sized.update_layout(width=width, height=height or sized.layout.height)
    return _page(sized).encode() if format == "html" else _image(sized, format)


def markdown_image(figure: Figure) -> str:
    """The picture is inside the text, so that the file stays whole when it is sent on."""
    picture = base64.b64encode(render(figure, "png", figure.layout.width)).decode()
    return f"![The chart](data:image/png;base64,{picture})\n"


def check_size(width: int | None, height: int | None) -> None:
    for side, pixels in (("width", width), ("height", height)):
        if pixels is not None:
            if not isinstance(pixels, int | float) or not pixels >= SMALLEST_SIDE:
                raise InputError(f"{side} must be at least {SMALLEST_SIDE} pixels, got {pixels!r}")
            limits.IMAGE_SIDE.check(pixels, f"the {side}")


def find_chrome() -> str | None:
    """The browser that static export would use."""
    from choreographer.browsers import Chromium

    path = Chromium.find_browser(skip_local=False)
    return str(path) if path and Path(path).is_file() else None


def plot_html(figure: Figure, element: str) -> str:
    """A `div` and the script that draws into it, for a page that already has plotly.js."""
    # "</script>" and "<!--" in a string would end or derail the script.
    spec = figure.to_json().replace("<", "\\u003c")
    call = f'Plotly.newPlot("{element}", {{...{spec}, config: {json.dumps(PLOT_CONFIG)}}})'
    # In a fold it is drawn when that opens, so that a page of many charts appears at once.
    script = (
        f'{{const draw = () => {call}, fold = document.currentScript.closest("details");'
        'fold ? fold.addEventListener("toggle", draw, {once: true}) : draw()}'
    )
    return f'<div id="{element}" class="chart"></div><script>{script}</script>'


def page_head(title: str) -> str:
    """`title` is already escaped."""
    return (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{PAGE_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title}</title><script>{get_plotlyjs()}</script>'
    )


def _page(figure: Figure) -> str:
    title = (figure.layout.title.text or "Chart").removeprefix("<b>").removesuffix("</b>")
    body = (
        f'<body style="margin:0;background:{figure.layout.paper_bgcolor}">{plot_html(figure, "chart")}</body>'
    )
    return f'<!doctype html>\n<html lang="en"><head>{page_head(title)}</head>{body}</html>\n'


def _image(figure: Figure, format: str) -> bytes:
    import kaleido
    from choreographer.errors import BrowserDepsError, BrowserFailedError, ChromeNotFoundError

    size = {"width": int(figure.layout.width or WIDTH), "height": int(figure.layout.height or WIDTH // 2)}
    options = {"format": format, "scale": PNG_SCALE if format == "png" else 1} | size
    try:
        # Left on, MathJax is fetched from a CDN.
        return bytes(kaleido.calc_fig_sync(figure, options, kopts={"mathjax": False}))
    except ChromeNotFoundError:
        raise InputError(CHROME_HINT) from None
    except (BrowserDepsError, BrowserFailedError, TimeoutError) as error:
        raise WorkbenchError(
            f"the browser could not draw the chart ({one_line(error)}). {CHROME_HINT}"
        ) from None
