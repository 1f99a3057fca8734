"""The Rate tab: blind votes on pairs of outputs.

Win rates are never on the page beside a pair, since their change after a vote would give it away.
"""

import random
import secrets
from dataclasses import replace

from experiments.analysis import notes
from experiments.analysis.raters import raters
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.history import rating, users
from workbench.charts.tables import Table, comparison_table
from workbench.ui.kit import picker
from workbench.ui.kit.panel import Actions, Call, Fields, Reply, macros
from workbench.ui.kit.selection import FIELDS, chosen_ids, config_names, on_screen, selection_of
from workbench.ui.shell import Shell


def _rater(fields: Fields) -> str:
    return users.logged_in() or users.plain(fields["rater"]) or users.current()


def _open(shell: Shell, fields: Fields) -> Reply:
    """The pair is a second step, since the browser fills in the rater's name only once the tab is drawn."""
    records, problem = picker.chosen(shell, fields)
    ids = [record.id for record in records]
    names = config_names(shell.db, ids) if ids else {}
    # What was chosen for an experiment that is no longer ticked would narrow it unseen on its return.
    kept = {name: ",".join(key for key in fields.many(name) if key in names) for name in ("only", "baseline")}
    fields = fields.but(ids=",".join(map(str, ids)), loaded=secrets.token_hex(8), **kept)
    only = on_screen(shell.db, fields).only if ids else ()
    html = macros("rate/tab").whole(
        picker.picker(shell, fields), fields, only, len(names), users.logged_in(), users.current()
    )
    return Reply(
        {"all": html},
        error=problem,
        address={"tab": "rate"} | {name: fields[name] for name in FIELDS},
        then=Call("rate", "next", {}) if ids else None,
    )


def _vote(shell: Shell, fields: Fields) -> Reply:
    study = on_screen(shell.db, fields).study
    vote = rating.cast(shell.db, study, fields["left"], fields["right"], fields["winner"], _rater(fields))
    if vote is None:
        return replace(
            _next(shell, fields), notice="You had voted on that pair already, and that vote stands."
        )
    return _next(shell, fields.but(cast=f"{fields['cast']},{vote}"))


def _undo(shell: Shell, fields: Fields) -> Reply:
    *earlier, last = fields.many("cast") or [""]
    ballot = rating.undo(shell.db, _study(shell, fields), last, _rater(fields))
    return Reply({"ballot": macros("rate/tab").ballot(ballot, earlier)})


def _next(shell: Shell, fields: Fields) -> Reply:
    """Votes can be undone until the win rates are shown, after which a second vote would not be blind."""
    last, cast = frozenset((fields["left"], fields["right"])), fields.many("cast")
    ballot = rating.next_ballot(shell.db, _study(shell, fields), random.SystemRandom(), last, _rater(fields))
    if ballot.pair is None and ballot.votes and not cast:
        return _rates(shell, fields)
    return Reply({"ballot": macros("rate/tab").ballot(ballot, cast)})


def _study(shell: Shell, fields: Fields) -> Study:
    """As it is on the screen, unless one of its experiments has been deleted since."""
    chosen_ids(shell.db, fields)
    return on_screen(shell.db, fields).study


def _rates(shell: Shell, fields: Fields) -> Reply:
    selection, shown = selection_of(shell.db, fields), on_screen(shell.db, fields).study
    more = rating.next_ballot(shell.db, shown, random.Random(), rater=_rater(fields)).pair is not None
    votes = len(samples_of(selection.study).votes)
    table, told = None, []
    if votes:
        comparison = selection.comparison(["win_rate"])
        header, rows = comparison_table(comparison)
        table = Table(["Configuration", "Win rate [95%]", *header[3:]], [row[1:] for row in rows])
        told = [*raters(selection.study), *notes.votes(selection.study, comparison.rows)]
    chosen = {name: fields[name] for name in FIELDS}
    return Reply({"ballot": macros("rate/tab").rates(table, votes, told, chosen, more)})


PANELS: dict[str, Actions] = {
    "rate": {
        "open": _open,
        "find": picker.find,
        "vote": _vote,
        "next": _next,
        "new_rater": lambda shell, fields: _next(shell, fields.but(cast="")),
        "undo": _undo,
        "rates": _rates,
    }
}
