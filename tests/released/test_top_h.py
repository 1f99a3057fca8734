"""Chains that were stored when `top_h` had the paper's rule alone."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from experiments.history import bundle as bundles
from experiments.history import store
from experiments.spec.expansion import expand
from storage import environments, experiments
from storage.top_h_rule import keep_top_h_rule
from tests.storage.first import write_bundle

STORED = Path(__file__).parent / "stored"


def with_the_built_in_stage(text):
    """The first release's experiment, as the second would have stored it without the plug-in."""
    return re.sub(r'"bonus": ?[\d.]+', '"alpha":0.5', text)


@pytest.mark.parametrize("door", ["database", "bundle"])
def test_a_stored_chain_keeps_its_rule(door, home, tmp_path):
    home.mkdir()
    if door == "bundle":
        data = json.loads(with_the_built_in_stage((STORED / "bundle.json").read_text()))
        manifest = data["manifest"]
        for config in manifest["configs"]:
            config["settings"]["thinking"] = "auto"
        plain = {old: each | {"samplers": {}} for old, each in manifest["environments"].items()}
        text = json.dumps(data | {"manifest": manifest | {"environments": plain}})
        for old, each in plain.items():
            text = text.replace(old, environments.digest(each))
        bundles.read(store.database(), write_bundle(tmp_path / "old.zip", json.loads(text)))
    else:
        with closing(sqlite3.connect(home / "workbench.db")) as connection, connection:
            connection.executescript(with_the_built_in_stage((STORED / "database.sql").read_text("utf-8")))
            connection.execute("UPDATE configs SET settings = json_set(settings, '$.thinking', 'auto')")
            connection.execute("UPDATE environments SET data = json_set(data, '$.samplers', json('{}'))")
    db = store.database()
    stored = experiments.configurations(db, 1)[0]
    assert stored.settings["samplers"][0] == {"type": "top_h", "alpha": 0.5, "rule": "paper"}
    assert expand(store.experiment_of(db, store.find(db, 1)))[0].settings.samplers[0].rule == "paper"


def test_every_place_that_holds_a_chain_is_converted_but_never_a_plug_ins():
    def converted(plug_ins, **newer):
        chains = [[{"type": "top_h"}] for _ in range(5)]
        search = {"sweep": {"samplers": [chains[2]]}, "tune": {"space": {"samplers": [chains[3]]}}}
        search["prompts"] = [{"columns": {"a": chains[4]}}]
        configs = [({"samplers": chains[0], **newer}, {"samplers": chains[1]})]
        keep_top_h_rule(configs, [search], [{"samplers": plug_ins}])
        return ["rule" in stage for (stage,) in chains]

    assert converted({}, thinking="auto") == [True, True, True, True, False]
    assert not any(converted({"top_h": "a hash"}, thinking="auto") + converted({}))
