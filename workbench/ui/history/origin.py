"""How an experiment came about: the search that it is or confirms, and each time that it was extended."""

from experiments.analysis.wording import amount, setting_text
from experiments.history import extensions, results, savings, searches
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord
from workbench.ui.kit.panel import macros


def lines(db: Database, record: ExperimentRecord) -> list[str]:
    grown = [
        f"Extended on {step.record.created_at[:16].replace('T', ' ')} UTC with {step}."
        for step in extensions.steps(db, record)
    ]
    return [*grown, *filter(None, [savings.sentence(db, record.id)])]


def search_card(db: Database, record: ExperimentRecord) -> str:
    """Empty unless it is a search or confirms one."""
    draw, stored = macros("history/origin"), searches.search_of(db, record)
    if stored is None:
        return draw.lost_search() if record.confirms else ""
    search = searches.scored(db, stored, results.study(db, [stored.id]))
    result, tune = searches.confirmation_of(db, stored), searches.as_written(db, stored).tune
    return draw.search(record, stored, result, stored.status in ACTIVE, tune, search, amount, setting_text)
