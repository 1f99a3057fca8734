"""The search tree of a beam search, wrapped into bands like lines of music so that every token is legible."""

import itertools
import math
from collections.abc import Sequence

from plotly.graph_objects import Figure

from experiments.decoding.records import TreeNode
from experiments.errors import InputError
from workbench.charts.axes import axis
from workbench.charts.canvas import Canvas, Frame, Panel
from workbench.charts.text import escape, wrap
from workbench.charts.theme import HUES, Theme

BAND_STEPS = 10
MOST_STEPS = 120
MOST_LANES = 12
LANE_PIXELS = 29
BAND_GAP = 36
LABEL_CHARACTERS = 11
HALF_NODE = 0.36
"""Of a column: edges stop short of the token's text."""

WINNER, FINISHED = HUES[5], HUES[2]


class Layout:
    """A step and a lane for each node that is written out. The winner's path keeps the top lane."""

    def __init__(self, nodes: Sequence[TreeNode]) -> None:
        self.nodes = nodes
        self.steps: list[int] = []
        for index, node in enumerate(nodes):
            if not -1 <= node.parent < index:
                raise InputError(f"node {index} of the beam tree comes before its parent")
            self.steps.append(1 if node.parent < 0 else self.steps[node.parent] + 1)
        self.winning: set[int] = set()
        index = next((index for index, node in enumerate(nodes) if node.state == "winner"), -1)
        while index >= 0:
            self.winning.add(index)
            index = nodes[index].parent
        self.lanes: dict[int, int] = {-1: 0}
        self.stubs: list[int] = []
        """Pruned candidates, where there are too many to write out."""
        self.left_out = 0
        by_step = sorted(range(len(nodes)), key=self.steps.__getitem__)
        groups = [list(group) for _, group in itertools.groupby(by_step, self.steps.__getitem__)]
        roomy = max(map(len, groups)) <= MOST_LANES // 2
        for group in groups:
            self._place(group, roomy)

    def _place(self, group: list[int], roomy: bool) -> None:
        nodes = self.nodes
        reachable = [index for index in group if nodes[index].parent in self.lanes]
        reachable.sort(key=lambda i: (i not in self.winning, nodes[i].state == "pruned", -nodes[i].score))
        shown = [i for i in reachable if roomy or nodes[i].state != "pruned"][:MOST_LANES]
        stubs = [i for i in reachable if nodes[i].state == "pruned" and i not in shown]
        self.stubs += stubs
        self.left_out += len(group) - len(shown) - len(stubs)
        # In the order of their parents' lanes, no two edges cross.
        shown.sort(key=lambda i: self.lanes[nodes[i].parent])
        self.lanes |= {index: lane for lane, index in enumerate(shown)}

    def text(self, index: int) -> str:
        """The end of the hypothesis that this node completes."""
        pieces: list[str] = []
        while index >= 0 and len(pieces) < 10:
            pieces.append(self.nodes[index].piece)
            index = self.nodes[index].parent
        return "…" * (index >= 0) + "".join(reversed(pieces))


def beam_tree(nodes: Sequence[TreeNode], frame: Frame, start: int = 1) -> Figure:
    if not nodes:
        raise InputError("there is no search tree: it needs a beam width of 2 or more")
    layout = Layout(nodes)
    depth = max(layout.steps)
    if not isinstance(start, int) or not 1 <= start <= depth:
        raise InputError(f"start must be a step from 1 to {depth}, got {start!r}")
    end = min(depth, start + MOST_STEPS - 1)
    bands = math.ceil((end - start + 1) / BAND_STEPS)
    lanes = max(layout.lanes.values()) + 1
    canvas, theme = Canvas(frame, "Beam search tree"), frame.theme
    canvas.gaps = (0, BAND_GAP)
    canvas.height = bands * ((lanes * LANE_PIXELS + 8) + BAND_GAP) - BAND_GAP
    for band in range(bands):
        steps = range(start + band * BAND_STEPS, min(start + (band + 1) * BAND_STEPS, end + 1))
        span = [steps[0] - 0.7, steps[0] + (len(steps) if bands == 1 else BAND_STEPS) - 0.2]
        x = {"range": span, "tickvals": list(steps), "showgrid": False, "tickfont": {"color": theme.muted}}
        x |= {"linecolor": theme.grid, **axis("Step (tokens)" if band == bands - 1 else "")}
        y = {"range": [lanes - 0.3, -0.5], "visible": False, "names": True}
        _band(canvas.panel(x, y, name=f"Steps {steps[0]} to {steps[-1]}"), layout, steps, theme)
    notes = ["Each token stands over its cumulative score. The winner runs along the top in bold orange."]
    notes.append("A square ends a finished hypothesis, and a cross is a pruned candidate: hover to read it.")
    if (start, end) != (1, depth):
        notes.append(f"Steps {start} to {end} of {depth}: the start option shows the others.")
    if layout.left_out:
        notes.append(f"Only the best {MOST_LANES} branches are drawn: {layout.left_out:,} nodes are not.")
    return canvas.figure(notes)


def _band(panel: Panel, layout: Layout, steps: range, theme: Theme) -> None:
    nodes, lanes = layout.nodes, layout.lanes
    shown = [index for index in lanes if index >= 0 and layout.steps[index] in steps]
    winning = [index for index in shown if index in layout.winning]
    rest = [index for index in shown if index not in layout.winning]

    def hovers(indexes: list[int]) -> list[str]:
        return [
            f"{wrap(_visible(layout.text(i)), 60)}<br>{nodes[i].state}, score {nodes[i].score:.3f}"
            for i in indexes
        ]

    for indexes, colour, width in ((rest, theme.muted, 1), (winning, WINNER, 2.5)):
        ends = [(layout.steps[i], lanes[nodes[i].parent], lanes[i]) for i in indexes]
        panel.add(
            x=[x for step, _, _ in ends for x in (step - 1 + HALF_NODE, step - HALF_NODE, None)],
            y=[y for _, parent, own in ends for y in (parent, own, None)],
            mode="lines",
            line={"color": colour, "width": width},
        )
    colours = {"continued": theme.ink, "pruned": theme.muted, "finished": FINISHED, "winner": WINNER}
    where = {"x": [layout.steps[i] for i in shown], "y": [lanes[i] for i in shown], "mode": "text"}
    panel.add(
        **where,
        text=[f"<b>{_label(nodes[i])}</b>" if i in layout.winning else _label(nodes[i]) for i in shown],
        textfont={
            "size": 11,
            "color": [WINNER if i in layout.winning else colours[nodes[i].state] for i in shown],
        },
        hovertext=hovers(shown),
    )
    where["y"] = [lanes[i] + 0.38 for i in shown]
    panel.add(
        **where, text=[f"{nodes[i].score:.1f}" for i in shown], textfont={"size": 9, "color": theme.muted}
    )
    for state, symbol, size in (
        ("pruned", "x-thin-open", 5),
        ("finished", "square", 7),
        ("winner", "star", 13),
    ):
        ended = [i for i in shown if nodes[i].state == state]
        x = [layout.steps[i] + HALF_NODE + 0.08 for i in ended]
        marker = {"symbol": symbol, "size": size, "color": colours[state]}
        panel.add(x=x, y=[lanes[i] for i in ended], mode="markers", marker=marker, hovertext=hovers(ended))
    # A pruned candidate hangs under the token that it would have followed. The first step's have none.
    stubs = [i for i in layout.stubs if max(layout.steps[i] - 1, 1) in steps]
    stubs.sort(key=lambda i: nodes[i].parent)
    ranks = [
        rank for _, own in itertools.groupby(stubs, lambda i: nodes[i].parent) for rank, _ in enumerate(own)
    ]
    panel.add(
        x=[
            max(layout.steps[i] - 1, 0.2) + 0.24 + 0.08 * (rank % 3)
            for i, rank in zip(stubs, ranks, strict=True)
        ],
        y=[
            lanes[nodes[i].parent] + 0.3 + 0.2 * (rank // 3 % 3) for i, rank in zip(stubs, ranks, strict=True)
        ],
        mode="markers",
        marker={"symbol": "x-thin-open", "size": 3.5, "color": theme.muted, "opacity": 0.7},
        hovertext=hovers(stubs),
    )


def _visible(piece: str) -> str:
    return piece.replace("\n", "↵").replace("\t", "→")


def _label(node: TreeNode) -> str:
    text = _visible(node.piece).strip() or "␣"
    return escape(text if len(text) <= LABEL_CHARACTERS else text[: LABEL_CHARACTERS - 1] + "…")
