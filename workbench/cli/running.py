"""Commands that generate or score."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from experiments.errors import InputError
from workbench.cli.dry_run import print_plan
from workbench.cli.history import print_comparison
from workbench.cli.output import AsJson, ExperimentId, Scheduler, print_json, print_table, remark, say
from workbench.cli.tuning import print_winners, search_outline

if TYPE_CHECKING:
    from workbench.result import Result

SHOWN_DIFFERENCES = 20

RunCode = Annotated[bool, typer.Option("--run-code", help="Let an imported experiment run generated code.")]


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An experiment file, or a preset's name.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the trials, the first prompts and the time. Run nothing.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Take the first N prompts.")] = None,
    extend: Annotated[
        str | None, typer.Option(metavar="ID", help="Add to this experiment the trials that it lacks.")
    ] = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Run an experiment file or a preset."""
    from workbench import api

    if dry_run:
        plan = api.dry_run(file, limit=limit, extend=extend, scheduler=scheduler)
        (print_json if as_json else print_plan)(plan)
    else:
        _finish(api.run(file, limit=limit, extend=extend, scheduler=scheduler), as_json)


def presets() -> None:
    """List the bundled experiments, tasks and prompt sets."""
    from experiments.presets import catalog
    from experiments.spec.prompts.readers import bundled_tasks

    print_table(["Preset", "What it shows"], catalog.presets().items())
    tasks = ([name, task.about, task.licence] for name, task in bundled_tasks().items())
    print_table(["Task", "What it is", "Licence"], tasks)
    say(f"Prompt sets: {', '.join(catalog.prompt_sets())}")


def resume(
    experiment: ExperimentId,
    latency_sample: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add N timed prompts in throughput or likelihood mode.")
    ] = 0,
    run_code: RunCode = False,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Run the trials that are missing, failed or cancelled."""
    from workbench import api

    before = api.load(experiment).record
    result = api.resume(experiment, latency_sample=latency_sample, run_code=run_code, scheduler=scheduler)
    after = result.record
    had_all = (after.id, after.total, after.status) == (before.id, before.ok, "finished")
    if had_all and before.status == "finished" and not as_json:
        say(f"Experiment {after.id} ({after.name}): finished, {after.ok} of {after.total} trials.")
        say(f"There was nothing to do. Its result: workbench compare {after.id}")
    else:
        _finish(result, as_json)


def replay(
    experiment: ExperimentId,
    trial: Annotated[str | None, typer.Option(metavar="ID", help="Replay only this trial's unit.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Override a setting, as in rope=opencl."),
    ] = None,
    run_code: RunCode = False,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Run a stored experiment again, as a new one, and check that the tokens are the same."""
    from workbench import api

    settings = _settings(overrides or [])
    result = api.replay(experiment, trial=trial, overrides=settings, run_code=run_code, scheduler=scheduler)
    report = result.verification
    if as_json:
        checks = [asdict(check) for check in report.trials]
        verified = {"replay_of": report.original, "identical": report.identical, "changes": report.changes}
        print_json(_outline(result) | verified | {"causes": report.causes, "checks": checks})
    else:
        say(f"Experiment {result.id} replays experiment {report.original}. {report.summary()}")
        different = [check for check in report.trials if check.verdict != "identical"]
        print_table(
            ["Trial", "Configuration", "Verdict", "First difference", "Token was", "Token is"],
            (
                [
                    c.original,
                    c.config,
                    c.verdict,
                    _ordinal(c.first_difference),
                    c.original_token,
                    c.replay_token,
                ]
                for c in different[:SHOWN_DIFFERENCES]
            ),
        )
        if len(different) > SHOWN_DIFFERENCES:
            say(f"{len(different) - SHOWN_DIFFERENCES} more: --json lists every trial.")
        say("\n".join(f"Changed: {line}" for line in report.changes) or "The environment is the same.")
    _exit_unless_finished(result)
    raise typer.Exit(0 if report.identical else 1)


def score(
    experiment: ExperimentId,
    judge: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A model that takes perplexity, and answers the questions."),
    ] = None,
    criteria: Annotated[
        list[str] | None,
        typer.Option(
            "--criterion",
            metavar="NAME[=QUESTION]",
            help="A yes-or-no question for the judge: coherent, on_topic, follows_request or your own.",
        ),
    ] = None,
    prefer: Annotated[
        str | None,
        typer.Option(metavar="QUESTION", help="Have the judge compare each output with the baseline's."),
    ] = None,
    embedder: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Also score meaning with this embedding model; true for the default."
        ),
    ] = None,
    run_code: RunCode = False,
) -> None:
    """Score stored outputs again with the metrics that are installed now, without generating."""
    from workbench import api

    result = api.score(
        experiment, judge=judge, criteria=criteria, prefer=prefer, embedder=embedder, run_code=run_code
    )
    if result.record.cancel_requested:
        remark("Cancelled. Some outputs may keep their earlier scores.")
        raise typer.Exit(130)
    print_comparison(result.compare())


def cancel(experiment: ExperimentId) -> None:
    """Stop a queued or running experiment, whichever process runs it. Finished trials are kept."""
    from experiments.history import store

    db = store.database()
    record = store.find(db, experiment)
    if not store.cancel(db, record.id):
        raise InputError(f"experiment {record.id} is not queued or running: its status is {record.status}")
    say(f"Experiment {record.id} is being cancelled.")


def _ordinal(position: int | None) -> str | None:
    """People count tokens from 1, and JSON from 0."""
    return None if position is None else f"token {position + 1}"


def _settings(pairs: list[str]) -> dict[str, Any]:
    from experiments.spec import documents

    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--set takes NAME=VALUE, got {pair!r}")
    return {name.strip(): documents.parse(value) for name, value in (pair.split("=", 1) for pair in pairs)}


def _outline(result: "Result") -> dict[str, Any]:
    record = result.record
    return {"experiment": record.id, "trials": record.total} | {
        name: getattr(record, name) for name in ("uuid", "name", "status", "ok", "failed", "error")
    }


def _finish(result: "Result", as_json: bool) -> None:
    from experiments.history import savings, store
    from storage import trials

    record, db = result.record, store.database()
    if as_json:
        print_json(_outline(result) | search_outline(result) | {"shared": trials.shared_work(db, record.id)})
    else:
        say(f"Experiment {record.id} ({record.name}): {record.status}, {record.ok} of {record.total} trials.")
        if saved := savings.sentence(db, record.id):
            say(saved)
        print_winners(result)
        if record.ok and record.kind != "search":
            say("")
            print_comparison(result.compare(), whole=False)
            say(f"\nMore: workbench compare {record.id}; workbench export {record.id} --format html")
    _exit_unless_finished(result)


def _exit_unless_finished(result: "Result") -> None:
    record = result.record
    if record.status == "cancelled":
        remark(f"Cancelled. To go on: workbench resume {record.id}")
        raise typer.Exit(130)
    if record.status != "finished":
        remark(f"Error: {record.failed} of {record.total} trials failed: {record.error}")
        raise typer.Exit(1)
