"""What a notebook shows for a result or a comparison: the scoreboard, and a chart under it."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from experiments.analysis import comparison
from experiments.errors import InputError
from workbench.charts.text import escape

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False)
class Comparison(comparison.Comparison):
    """A comparison that a notebook can display."""

    asked: Sequence[str] = ()
    """The metrics that were named, which the chart then shows too."""

    def _ipython_display_(self) -> None:
        from IPython.display import display  # type: ignore[import-not-found, unused-ignore]

        display({"text/html": self._board(), "text/plain": repr(self)}, raw=True)
        # Displaying the figure itself would need nbformat, and in a terminal would open a browser.
        if (figure := self._figure()) and (bundle := figure._repr_mimebundle_()):
            display(bundle, raw=True)

    def _repr_html_(self) -> str:
        """Outside IPython. The chart brings plotly.js along, in a frame of its own."""
        from workbench.charts.export import render

        if not (figure := self._figure()):
            return self._board()
        page, size = (
            html.escape(render(figure, "html").decode()),
            f"width: 100%; height: {figure.layout.height + 20}px",
        )
        return f'{self._board()}<iframe title="Chart" style="border: 0; {size}" srcdoc="{page}"></iframe>'

    def _board(self) -> str:
        from workbench.charts import scoreboard
        from workbench.charts.theme import looks

        board = self.scoreboard
        table = scoreboard.scoreboard_html(board, looks(self.study), lambda _: str, lambda *_: None)
        warnings = "".join(f"<p><b>{escape(text)}</b></p>" for text in self.study.warnings)
        notes = "".join(
            f"<p><small>{escape(text)}</small></p>" for text in (board.key, *self.scoreboard_notes)
        )
        # The classes keep MathJax from typesetting a name that has dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="--paper: var(--jp-layout-color0, Canvas)">'
            f"{scoreboard.STYLE}{warnings}{scoreboard.headline_html(board)}{table}{notes}"
            f"{scoreboard.equal_cost_html(board)}</div>"
        )

    def _figure(self) -> "Figure | None":
        from workbench.charts.catalog import CHARTS, chart, default_chart
        from workbench.charts.view import MOST_PANELS

        if self.study.trials.empty or not self.primary:
            return None
        if self.asked and CHARTS["forest"].applies(self.study):
            return chart("forest", self.study, metrics=self.asked[:MOST_PANELS])
        try:
            return chart(default_chart(self.study), self.study)
        except InputError:  # As when no configuration has both of its metrics.
            return chart("metric", self.study, metric=self.primary[0])
