"""One line on how a followed job is going."""

from experiments.jobs.queue import Live
from storage.records import ACTIVE, ExperimentRecord
from workbench.ui import markup


def job_status(record: ExperimentRecord, live: Live) -> str:
    warnings = "".join(markup.notice(warning, "warning") for warning in live.warnings)
    if record.status in ACTIVE:
        return _progress(record, live) + warnings
    if record.status == "cancelled":
        return markup.notice(f"Stopped after {record.ok} of {record.total} trials. History can resume it.")
    return (markup.notice(record.error, "error") if record.error else "") + warnings


def _progress(record: ExperimentRecord, live: Live) -> str:
    if record.cancel_requested:
        return markup.working("Stopping…", 0)
    if live.message:
        return markup.working(live.message, live.fraction or 0)
    if record.status == "queued":
        return markup.working("Waiting for its turn…", 0)
    done = record.ok + record.failed
    left = f", about {record.seconds_left} s left" if record.seconds_left else ""
    return markup.working(f"Trial {min(done + 1, record.total)} of {record.total}{left}", done / record.total)
