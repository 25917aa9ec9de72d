"""What a new fit answers on a few small inputs, so that a move of code is seen to change nothing.

These are no promise to users. After a change that is meant to move them, run this to record them.
"""

import json
from pathlib import Path

import numpy as np
from api.test_turntable import turntable
from rig import recording
from systems import EQUATIONS_ONLY, fit, oven, swings

RECORD = Path(__file__).with_name("pinned.json")
CONTEXT, ROWS = 20, 32


def spring():
    runs = {"normal": [recording(0), recording(1)], "soft": recording(2, stiffness=0.3)}
    return fit(runs, actions="push"), recording(3), recording(4, stiffness=4)


def loop():
    runs = [oven(seed, 500, feedback=1.0, drive=0.3) for seed in range(4)]
    faulty = oven(4, 500, feedback=1.0, drive=0.3, gain=0.5)
    return fit(runs[:3], actions="heater"), runs[3], faulty


def networks():
    model = fit(swings(0, rows=1200), {"steps": 20, "gate_steps": 0, "hidden": 4}, actions="u")
    return model, swings(1, rows=400), swings(2, gravity=5, rows=400)


def labels():
    settings = EQUATIONS_ONLY | {"clock": 1, "contacts": False}
    model = fit(turntable(0, 900), settings, actions="lever,brake", kinds="gear=category")
    return model, turntable(1), turntable(3, power=0.7)


CASES = {case.__name__: case for case in (spring, loop, networks, labels)}


def answers_of(case):
    """Words, which must match, and numbers in standard units, which must be close."""
    model, healthy, faulty = CASES[case]()
    edges = [(edge["from"], edge["to"], edge["lag"]) for edge in model.graph().edges]
    cause, effect, _ = next(edge for edge in edges if edge[0] != edge[1])
    start, action = healthy[:ROWS], model.graph().actions[0]
    questions = {
        "forecast": {},
        "do": {"do": {action: start[action].iloc[0]}},
        "cut": {"cut": f"{cause}->{effect}"},
        "counterfactual": {"do": {action: start[action].iloc[0]}, "counterfactual": True},
    }
    forecasts = {
        name: model.predict(start, context=CONTEXT, **question)
        for name, question in questions.items()
    }
    adapted = model.adapt(faulty, name="faulty", progress=False)
    forecasts["adapted"] = adapted.predict(faulty[:ROWS], context=CONTEXT, as_environment="faulty")
    diagnoses = [model.diagnose(run) for run in (healthy, faulty)]
    columns = [name for name in model.variables if healthy[name].dtype.kind == "f"]
    return {
        "words": {
            "edges": [f"{cause}->{effect} at lag {lag}" for cause, effect, lag in edges],
            "verdicts": [" ".join([found.verdict, *found.changed]) for found in diagnoses],
        },
        "numbers": {
            name: np.round(found.to_frame()[columns].iloc[-1] / healthy[columns].std(), 4).tolist()
            for name, found in forecasts.items()
        },
    }


if __name__ == "__main__":
    RECORD.write_text(json.dumps({case: answers_of(case) for case in CASES}, indent=1) + "\n")
