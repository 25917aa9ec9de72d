"""An ordinary table goes through every verb without the libraries that are slow to import."""

import subprocess
import sys

from rig import COLUMNS

SCRIPT = """
import sys
from whyworld.cli import main

normal, changed, *columns = sys.argv[1:]
model, unwanted = "model.safetensors", {"jax", "equinox", "optax", "sklearn", "networkx"}

def run(*command, without):
    try:
        main(command)
    except SystemExit as stop:
        assert not stop.code, command
    assert not without & sys.modules.keys(), (command, without & sys.modules.keys())

for command in (
    ["fit", normal, "-o", model, *columns],
    ["graph", model],
    ["diagnose", model, changed],
    ["watch", model, changed, "--no-follow"],
    ["backtest", model, "--healthy", normal, "--faulty", changed],
    ["adapt", model, changed, "-o", "adapted.safetensors"],
    ["predict", model, changed, "-o", "forecast.csv"],
    ["evaluate", model, changed],
):
    run(*command, without=unwanted | {"matplotlib"})
run("report", model, changed, "-o", "report.html", without=unwanted)
run("compare", normal, changed, "-o", "comparison.html", *columns, without=unwanted)

# Parts that were made before JAX came are pytrees to it all the same.
import whyworld
from whyworld.models.trees import tree_leaves

world = whyworld.load(model)._fitted.world
leaves = tree_leaves(world)
import jax

assert len(leaves) > 1 and [*map(id, leaves)] == [*map(id, jax.tree.leaves(world))]
"""


def test_a_table_takes_the_short_way(logs, tmp_path):
    columns = [f"--{role}={names}" for role, names in COLUMNS.items()]
    command = [sys.executable, "-c", SCRIPT, logs.normal, logs.stiff, *columns]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
