"""The Compare tab. It leads with the answer, and the address bar holds all that is chosen."""

import secrets
from dataclasses import replace

from experiments.errors import InputError, one_line
from experiments.history import results
from workbench.charts.theme import looks
from workbench.exporting import Selection
from workbench.ui.compare import answer, cards
from workbench.ui.kit import chart, downloads, picker
from workbench.ui.kit.panel import Actions, Fields, Reply, macros
from workbench.ui.kit.selection import config_names, fields_of, on_screen
from workbench.ui.shell import Shell


def open_comparison(shell: Shell, fields: Fields) -> Reply:
    records, problem = picker.chosen(shell, fields)
    from_controls = bool(fields["loaded"])
    fields = fields.but(ids=",".join(str(record.id) for record in records), loaded=secrets.token_hex(8))
    if not records:
        return Reply(
            {"all": macros("compare/tab").start(picker.picker(shell, fields))},
            error=problem,
            address={"tab": "compare"},
        )
    try:
        selection = on_screen(shell.db, fields)
        drawn, outputs = chart.draw(shell, fields), cards.side_by_side(shell, fields)
    except InputError as error:
        # The controls stay as they were typed. An address has none yet, so it falls back on its experiments.
        plain = Fields(ids=fields["ids"], dark=fields["dark"], screen_width=fields["screen_width"])
        if fields.keys() <= {*plain, "loaded"} or from_controls:
            raise
        return replace(open_comparison(shell, plain), error=one_line(error))
    state, comparison = fields_of(selection), selection.comparison()
    html = macros("compare/tab").whole(
        _choices(shell, selection, fields.but(**state)),
        answer.answer(selection, comparison, records),
        chart.framed(drawn, fields),
        outputs.regions["outputs"],
        answer.statistics(selection, comparison),
    )
    address = {"tab": "compare", **state, **(drawn.address or {}), **(outputs.address or {})}
    return Reply({"all": html}, error=problem, address=address)


def _choices(shell: Shell, selection: Selection, fields: Fields) -> str:
    names = config_names(selection.db, selection.ids)
    shown = {config.name for config in selection.study.configs}
    own_margin = results.margin_of(shell.db, selection.ids)
    return macros("compare/tab").choices(
        picker.picker(shell, fields),
        fields,
        names,
        shown,
        looks(selection.study),
        own_margin,
        len(selection.ids) == 1,
    )


PANELS: dict[str, Actions] = {
    "compare": {
        "open": open_comparison,
        "find": picker.find,
        "chart": chart.draw,
        "download_chart": chart.download,
        "export": downloads.export,
        "outputs": cards.side_by_side,
    }
}
