import json

import pytest
import typer
from typer.testing import CliRunner

from experiments.errors import InputError
from experiments.pinning.layout import describe, machine_map
from tests.pinning.machines import TWO_SOCKETS, machine, write_sysfs
from workbench.cli.pin_plan import pin_plan


def run(*arguments):
    app = typer.Typer()
    app.command()(pin_plan)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_map_nests_the_machine_and_seats_each_thread():
    topology = machine(packages=2, cores=1, smt=2, allowed=[0, 1, 2])
    layout = machine_map(topology, [[[0], [1]], [[1]], None, [[0, 2], [0, 2]]])
    drawn = [
        (package.id, cluster.number, [(cpu.id, cpu.label, cpu.allowed, cpu.contended) for cpu in core.cpus])
        for package in layout.packages
        for node in package.nodes
        for cluster in node.clusters
        for core in cluster.cores
    ]
    assert drawn == [
        (0, 0, [(0, "w0.t0 ~w3", True, False), (2, "~w3", True, False)]),
        (1, 1, [(1, "w0.t1 w1.t0", True, True), (3, "", False, False)]),
    ]
    assert describe(topology) == "2 packages, 2 NUMA nodes, 2 clusters, 2 cores, 4 CPUs; 3 allowed"


def test_pin_plan_prints_one_workers_cpus_as_json(tmp_path):
    root = write_sysfs(tmp_path, TWO_SOCKETS)
    report = json.loads(
        run("--policy", "partition", "--threads", 3, "--process", "1/2", "--sysfs", root, "--json")
    )
    assert (report["cpus"], report["worker_cpus"][0], report["warnings"]) == ([8, 9, 10], [0, 1, 2], [])


def test_pin_plan_draws_the_machine_and_warns(tmp_path):
    root = write_sysfs(tmp_path, machine(cores=3, smt=2), offline=[2, 5])
    text = run("--policy", "manual", "--cpus", "1", "--process", "0/2", "--sysfs", root)
    for part in ("[0 - | 3 -]", "[1 w0.t0 w1.t0 | 4 -]", "offline: 2,5", "Warning: Workers overlap"):
        assert part in text


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--process", "2/2", "I from 0 to N-1"),
        ("--process", "two", "I from 0 to N-1"),
        ("--policy", "tight", "'compact'"),
        ("--threads", "0", "threads"),
    ],
)
def test_pin_plan_refuses_bad_options(option, value, cause):
    with pytest.raises(InputError, match=cause):
        run(option, value)
