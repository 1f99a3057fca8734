"""The Compare tab. The scoreboard comes first and alone, and the address bar holds all that is chosen."""

import secrets
from dataclasses import replace

from experiments.analysis.primary import primary_metrics
from experiments.analysis.samples import samples_of
from experiments.analysis.slices import slicing_columns
from experiments.errors import InputError, one_line
from experiments.history import extensions
from workbench.charts.theme import looks
from workbench.exporting import Selection
from workbench.ui.compare import answer, cards
from workbench.ui.kit import chart, picker
from workbench.ui.kit.drift import drift_notes
from workbench.ui.kit.panel import Actions, Call, Fields, Reply, macros
from workbench.ui.kit.selection import NONE_OF, config_names, fields_of, on_screen
from workbench.ui.shell import Shell

_BELOW = ("chart", *chart.FIELDS, "prompt", "seed")
"""What the parts under the scoreboard are drawn from."""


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
    if fields["baseline"] and fields["ticked_baseline"] == fields["baseline"] not in fields.many("only"):
        # It was unticked just now, and as the baseline it would be ticked again.
        fields = fields.but(baseline="")
    ticked = {key for key in fields.many("only") if key.partition(".")[0] in fields.many("ids")}
    if not fields["baseline"] and ticked == {f"{record.id}{NONE_OF}" for record in records}:
        return _none_ticked(shell, fields)
    try:
        selection = on_screen(shell.db, fields)
        for name in ("prompt", "why_page", "width", "height"):
            fields.whole(name)
        columns = slicing_columns(selection.study)
        fields = fields.but(**fields_of(selection), by=fields["by"] if fields["by"] in columns else "")
        metrics = _metrics(selection)
        fields = fields.but(columns=",".join(name for name in fields.many("columns") if name in metrics))
        board, why = answer.board(shell, fields), cards.why(shell, fields)
    except InputError as error:
        # The controls stay as they were typed. An address has none yet, so it falls back on its experiments.
        plain = Fields(ids=fields["ids"], dark=fields["dark"], screen_width=fields["screen_width"])
        if fields.keys() <= {*plain, "loaded"} or from_controls:
            raise
        return replace(open_comparison(shell, plain), error=one_line(error))
    html = macros("compare/tab").whole(
        _choices(shell, selection, fields, columns),
        board.regions["board"],
        answer.troubles(selection, records),
        why.regions["why"],
        chart.framed(macros("compare/tab").waiting(fields, _BELOW), fields),
        answer.settings(selection),
        fields,
    )
    address = {
        "tab": "compare",
        **fields_of(selection),
        **{name: fields[name] for name in ("columns", "by", "all")},
    }
    address |= {name: fields[name] for name in _BELOW} | (board.address or {}) | (why.address or {})
    return Reply({"all": html}, error=problem, address=address, then=Call("compare", "below", {}))


def below(shell: Shell, fields: Fields) -> Reply:
    """All that reads texts or draws, once the scoreboard is on the screen."""
    selection = on_screen(shell.db, fields)
    parts = [chart.draw(shell, fields), cards.side_by_side(shell, fields)]
    parts += [answer.statistics(shell, fields)] if fields["all"] else []
    offer = extensions.offer(shell.db, selection.comparison(fields.many("columns"), explore=()))
    regions = {
        "offer": macros("compare/tab").offer(offer) if offer else "",
        "asides": macros("compare/tab").asides(drift_notes(selection.study), selection.savings()),
    }
    return Reply(
        regions | {name: html for part in parts for name, html in part.regions.items()},
        address={name: value for part in parts for name, value in (part.address or {}).items()},
    )


def _none_ticked(shell: Shell, fields: Fields) -> Reply:
    whole = on_screen(shell.db, fields.but(only=""))
    choices = _choices(shell, whole, fields, [], ticked=False)
    address = {"tab": "compare", **fields_of(whole), "only": fields["only"]}
    return Reply({"all": macros("compare/tab").none_ticked(choices)}, address=address)


def _choices(
    shell: Shell, selection: Selection, fields: Fields, columns: list[str], ticked: bool = True
) -> str:
    study = selection.study
    return macros("compare/tab").choices(
        picker.picker(shell, fields),
        fields,
        config_names(selection.db, selection.ids),
        {config.name for config in study.configs if ticked},
        [f"{number}{NONE_OF}" for number in selection.ids],
        looks(study),
        study.margin,
        {name: name for name in columns},
        _metrics(selection),
    )


def _metrics(selection: Selection) -> dict[str, str]:
    """The label of each that the scoreboard can show, the primary ones first."""
    samples = samples_of(selection.study)
    names = [*primary_metrics(selection.study)[0], *samples.measures]
    return {name: samples.measure(name).label for name in names}


PANELS: dict[str, Actions] = {
    "compare": {
        "open": open_comparison,
        "below": below,
        "find": picker.find,
        "board": answer.board,
        "why": cards.why,
        "statistics": answer.statistics,
        "chart": chart.draw,
        "download_chart": chart.download,
        "export": answer.export,
        "export_table": answer.export_table,
        "outputs": cards.side_by_side,
    }
}
