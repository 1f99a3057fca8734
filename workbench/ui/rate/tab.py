"""The Rate tab: blind votes on pairs of outputs.

Win rates are never on the page beside a pair, since their change after a vote would give it away.
"""

import random
import secrets

from experiments.analysis.samples import samples_of
from experiments.history import rating
from workbench.charts.tables import Table, comparison_table
from workbench.ui.kit import picker
from workbench.ui.kit.panel import Actions, Fields, Reply, macros
from workbench.ui.kit.selection import on_screen, selection_of
from workbench.ui.shell import Shell


def _open(shell: Shell, fields: Fields) -> Reply:
    records, problem = picker.chosen(shell, fields)
    fields = fields.but(ids=",".join(str(record.id) for record in records), loaded=secrets.token_hex(8))
    ballot = _next(shell, fields).regions["ballot"] if records else ""
    return Reply(
        {"all": macros("rate/tab").whole(picker.picker(shell, fields), fields, ballot)},
        error=problem,
        address={"tab": "rate", "ids": fields["ids"], "only": fields["only"]},
    )


def _vote(shell: Shell, fields: Fields) -> Reply:
    selection = on_screen(shell.db, fields)
    vote = rating.cast(selection.db, selection.study, fields["left"], fields["right"], fields["winner"])
    return _next(shell, fields, vote)


def _undo(shell: Shell, fields: Fields) -> Reply:
    selection = on_screen(shell.db, fields)
    ballot = rating.undo(selection.db, selection.study, fields["last_vote"])
    return Reply({"ballot": macros("rate/tab").ballot(ballot, None)})


def _next(shell: Shell, fields: Fields, last_vote: str | None = None) -> Reply:
    """Only the next pair offers to undo a vote: after the win rates, a second vote would not be blind."""
    selection, last = on_screen(shell.db, fields), frozenset((fields["left"], fields["right"]))
    ballot = rating.next_ballot(selection.db, selection.study, random.SystemRandom(), last)
    if ballot.pair is None and ballot.votes and not last_vote:
        return _rates(shell, fields)
    return Reply({"ballot": macros("rate/tab").ballot(ballot, last_vote)})


def _rates(shell: Shell, fields: Fields) -> Reply:
    selection = selection_of(shell.db, fields)
    more = rating.next_ballot(selection.db, selection.study, random.Random()).pair is not None
    votes = len(samples_of(selection.study).votes)
    header, rows = comparison_table(selection.comparison(["win_rate"])) if votes else ([], [])
    table = Table(["Configuration", "Win rate [95%]", *header[3:]], [row[1:] for row in rows])
    return Reply({"ballot": macros("rate/tab").rates(table, votes, fields, more)})


PANELS: dict[str, Actions] = {
    "rate": {"open": _open, "find": picker.find, "vote": _vote, "next": _next, "undo": _undo, "rates": _rates}
}
