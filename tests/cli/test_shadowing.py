import subprocess
import sys

import pytest

SCRIPT = "import workbench\nprint(workbench.InputError.__name__)\n"


def run_script(folder, *flags):
    (folder / "script.py").write_text(SCRIPT)
    return subprocess.run([sys.executable, *flags, "script.py"], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["experiments.py", "storage/__init__.py"])
def test_a_users_module_that_hides_ours_is_named(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    assert f"{tmp_path / name} hides Decoding Workbench's own" in run_script(tmp_path).stderr.splitlines()[-1]
    assert run_script(tmp_path, "-P").stdout == "InputError\n"


def test_data_folders_with_our_names_do_no_harm(tmp_path):
    for name in ("experiments", "storage"):
        (tmp_path / name).mkdir()
    assert run_script(tmp_path).stdout == "InputError\n"
