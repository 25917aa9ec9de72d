"""The benchmark of speed. Nothing here depends on how long anything takes."""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import jax
import numpy as np
import pytest
import whyworld_benchmarks as benchmarks
from whyworld_benchmarks.scale.commands import run_python
from whyworld_benchmarks.speed.operations import multiplying_operations
from whyworld_benchmarks.speed.published import vcd
from whyworld_benchmarks.speed.pytorch import NoBaselineError, baseline
from whyworld_benchmarks.speed.settings import SpeedSettings

# It answers with the sum of the weights, and then takes a second for each step that is asked for.
STAND_IN = """
import json, sys, numpy
given = numpy.load(sys.argv[2])
print(json.dumps({"weights": float(given["weights.layers.1"].sum())}), flush=True)
for line in sys.stdin:
    print(float(line), flush=True)
"""


def test_a_small_vcd_is_timed_beside_pytorch_or_says_how_to_get_it(tmp_path, monkeypatch):
    small = {"steps": 2, "latents": 2, "hidden": 4, "window": 3}
    parts = import_module("whyworld_benchmarks.speed")._PARTS
    monkeypatch.setitem(parts, "vcd", partial(vcd, small))
    settings = {"parts": "vcd", "rounds": 1}
    table = benchmarks.run(
        "speed",
        path=None,
        seeds=[1],
        methods=None,
        effort="quick",
        settings=settings,
        work=tmp_path,
    )
    (ours,) = table.runs["whyworld"]
    codec = (12 * 64 + 64 * 64 + 64 * 2) * 2 + 4 * 64 + 2 + 12 + 2
    mechanism = 3 * (4 * 4 + 4 + 4 * 4) + 2 * (4 * 4 + 4) + 4 * 2 + 2
    assert ours["vcd: weights"] == codec + 6 * 2 * mechanism + 2 * 4 + 5 * 2
    assert ours["vcd: loss after the steps"] < ours["vcd: loss at first"]
    assert ours["vcd: share of the machine's rate"] > 0
    assert table.notes[0].startswith("Measured on")
    if find_spec("torch") is None:
        assert "pip install torch" in table.notes[1]
        return
    for column in ("PyTorch", "PyTorch, batched by hand"):
        for row in ("vcd: weights", "vcd: loss at first", "vcd: loss after the steps"):
            assert table.runs[column][0][row] == pytest.approx(ours[row], rel=1e-4)


def test_a_baseline_gets_its_arrays_by_name_and_waits_for_its_turns(tmp_path):
    (tmp_path / "train.py").write_text(STAND_IN)
    given = {"weights": {"layers": (np.zeros(2), np.ones(3))}}
    with baseline(SpeedSettings(baselines=tmp_path), "any", given) as rival:
        assert (rival.first, rival.seconds(2), rival.seconds(5)) == ({"weights": 3}, 2, 5)


@pytest.mark.parametrize(
    ("script", "seconds", "message"),
    [
        (None, 600, "--set baselines=FOLDER"),
        ("raise MemoryError('too large')", 600, "failed: MemoryError: too large"),
        ("input()", 0.1, "--set peer_seconds=N"),
    ],
)
def test_a_baseline_that_cannot_run_says_why(tmp_path, script, seconds, message):
    if script is not None:
        (tmp_path / "train.py").write_text(script)
    own = SpeedSettings(baselines=tmp_path, peers_python=sys.executable, peer_seconds=seconds)
    with pytest.raises(NoBaselineError, match=message), baseline(own, "any", {}):
        pass


def test_operations_count_every_turn_of_a_loop_and_no_dead_work():
    def program(x, weights):
        _unused = x @ x.T
        return jax.lax.scan(lambda x, weight: (jax.jit(jax.numpy.dot)(x, weight), None), x, weights)

    traced = jax.make_jaxpr(program)(np.ones((5, 3)), np.ones((7, 3, 3)))
    assert multiplying_operations(traced.jaxpr) == 7 * 2 * 5 * 3 * 3


def test_a_timed_command_has_byte_code_and_a_cache_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "unused.py").write_text("")
    script = "import os, sys; print(sys.dont_write_bytecode, os.environ['XDG_CACHE_HOME'])"
    run = run_python("script", ["-c", script], cache=tmp_path / "cache", source=tmp_path)
    assert run.printed.split() == ["False", str(tmp_path / "cache")]
    assert [*tmp_path.glob("__pycache__/unused.*.pyc")]
