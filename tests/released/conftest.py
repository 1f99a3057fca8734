"""Each test module names the folder of its release's files as STORED."""

import shutil
import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def users_folder(request, home, tiny_model, tmp_path, monkeypatch):
    (home / "plugins").mkdir(parents=True)
    shutil.copy(request.module.STORED / "plugin.py", home / "plugins")
    shutil.copy(tiny_model, tmp_path / "tiny.gguf")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def database(request, home, users_folder):
    with closing(sqlite3.connect(home / "workbench.db")) as connection:
        connection.executescript((request.module.STORED / "database.sql").read_text(encoding="utf-8"))
