"""The Compare tab. It leads with the answer, and the address bar holds all that is chosen."""

import secrets
from dataclasses import replace
from functools import partial

from experiments.errors import InputError, one_line
from experiments.history import results, store
from experiments.jobs.queue import Queue
from workbench.charts.theme import looks
from workbench.exporting import Selection
from workbench.ui.compare import answer, cards
from workbench.ui.shell import Shell
from workbench.ui.widgets import chart_panel, downloads, drift_note, picker
from workbench.ui.widgets.panel import Action, Fields, Reply, macros, tab_panel
from workbench.ui.widgets.selection import config_names, fields_of, on_screen


def build(shell: Shell) -> None:
    actions: dict[str, Action] = {
        "open": open_comparison,
        "find": picker.find,
        "chart": chart_panel.draw,
        "download_chart": chart_panel.download,
        "export": downloads.export,
        "outputs": cards.side_by_side,
        "drift": partial(_drift, shell.queue),
    }
    tab_panel(shell, "compare", actions)


def open_comparison(fields: Fields) -> Reply:
    records, problem = picker.chosen(fields)
    from_controls = bool(fields["loaded"])
    fields = fields.but(ids=",".join(str(record.id) for record in records), loaded=secrets.token_hex(8))
    if not records:
        return Reply(
            {"all": macros("compare").start(picker.picker(fields))}, error=problem, address={"tab": "compare"}
        )
    try:
        selection = on_screen(fields)
        chart, outputs = chart_panel.draw(fields), cards.side_by_side(fields)
    except InputError as error:
        # The controls stay as they were typed. An address has none yet, so it falls back on its experiments.
        plain = Fields(ids=fields["ids"], dark=fields["dark"], screen_width=fields["screen_width"])
        if fields.keys() <= {*plain, "loaded"} or from_controls:
            raise
        return replace(open_comparison(plain), error=one_line(error))
    state, comparison = fields_of(selection), selection.comparison()
    html = macros("compare").whole(
        _choices(selection, fields.but(**state)),
        answer.answer(selection, comparison, records),
        chart_panel.framed(chart, fields),
        outputs.regions["outputs"],
        answer.statistics(selection, comparison),
    )
    address = {"tab": "compare", **state, **(chart.address or {}), **(outputs.address or {})}
    return Reply({"all": html}, error=problem, address=address)


def _choices(selection: Selection, fields: Fields) -> str:
    names = config_names(selection.db, selection.ids)
    shown = {config.name for config in selection.study.configs}
    own_margin = results.margin_of(store.database(), selection.ids)
    return macros("compare").choices(
        picker.picker(fields),
        fields,
        names,
        shown,
        looks(selection.study),
        own_margin,
        len(selection.ids) == 1,
    )


def _drift(queue: Queue, fields: Fields) -> Reply:
    return Reply(notice=drift_note.at_f32(queue, fields.whole("drift_trial") or 0))
