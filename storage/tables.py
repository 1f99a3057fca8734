"""The tables. Any change here needs a migration in migrations/versions."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()
Json = JSON(none_as_null=True)


def _owner() -> Column[int]:
    return Column("experiment_id", ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True)


experiments = Table(
    "experiments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("uuid", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("notes", Text, nullable=False),
    Column("tags", Json, nullable=False),
    Column("replay_of", Text),
    # Counts of trials, kept in step with them so that a listing never reads the trials table.
    Column("total", Integer, nullable=False),
    Column("ok", Integer, nullable=False),
    Column("failed", Integer, nullable=False),
    Column("user", Text, nullable=False, server_default=""),
    Column("confirms", Text, index=True),
    # Ids appear in papers and links, so a deleted one is never given out again.
    sqlite_autoincrement=True,
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("experiment_id", ForeignKey("experiments.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("error", Text),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    Column("seconds_left", Integer),
)

bench_results = Table("bench_results", metadata, _owner(), Column("rows", Json, nullable=False))

# Apart from `experiments`, since prompts can be megabytes long.
definitions = Table(
    "definitions",
    metadata,
    _owner(),
    Column("definition", Json, nullable=False),
)

# The experiment with `tune` that a search came from. Its own definition has only the prompts that it sees.
searches = Table("searches", metadata, _owner(), Column("request", Json, nullable=False))

extensions = Table(
    "extensions",
    metadata,
    _owner(),
    Column("first_unit", Integer, primary_key=True),
    Column("created_at", Text, nullable=False),
    Column("before", Json, nullable=False),
    Column("restated", Json, nullable=False),
)

configs = Table(
    "configs",
    metadata,
    _owner(),
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("family", Text, nullable=False),
    Column("point", Json, nullable=False),
    Column("settings", Json, nullable=False),
    Column("baseline", Text),
)

environments = Table(
    "environments",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("data", Json, nullable=False),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("uuid", Text, nullable=False, unique=True),
    Column("experiment_id", ForeignKey("experiments.id", ondelete="CASCADE"), nullable=False),
    Column("config", Integer, nullable=False),
    Column("prompt_index", Integer, nullable=False),
    Column("seed", Integer, nullable=False),
    Column("repeat", Integer, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("unit", Integer, nullable=False),
    Column("timed", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("error", Text),
    Column("environment", ForeignKey("environments.digest")),
    Column("sampler_seed", Integer),
    Column("finish_reason", Text),
    Column("text", Text),
    Column("measures", Json),
    Column("metrics", Json),
    Column("evidence", Json),
    Column("prompt_token_ids", Json),
    Column("token_ids", Json),
    Column("logprobs", Json),
    Column("token_ms", Json),
    Column("beams", Json),
    Column("tree", Json),
    Column("reasoning", Text),
    Column("answer", Text),
    Column("extracted", Text),
    Column("token_details", Json),
    UniqueConstraint(
        "experiment_id", "config", "prompt_index", "seed", "repeat", "turn", name="uq_trials_key"
    ),
    Index("ix_trials_unit", "experiment_id", "unit"),
    sqlite_autoincrement=True,
)

votes = Table(
    "votes",
    metadata,
    Column("uuid", Text, primary_key=True),
    Column("left", ForeignKey("trials.uuid", ondelete="CASCADE"), nullable=False, index=True),
    Column("right", ForeignKey("trials.uuid", ondelete="CASCADE"), nullable=False, index=True),
    Column("winner", Text, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("user", Text, nullable=False, server_default=""),
)

# Triggers keep it. A migration that rebuilds `trials` or `experiments` drops them, and must add them again.
trial_stamps = Table("trial_stamps", metadata, _owner(), Column("stamp", Integer, nullable=False))
