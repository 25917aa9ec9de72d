"""Models that a release saved, each with an input and what it answered. They are never remade."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("models")
NAMES = sorted(folder.name for folder in FOLDER.glob("*/"))
MODEL, ANSWERS = "model.safetensors", "answers.npz"
CONTEXT = 20


def input_of(folder):
    (path,) = folder.glob("input.*")
    return path


def answers_of(model, data):
    found = {"variables": model.encode(data).variables}
    if model._fitted.timeless:
        found["scores"] = model.diagnose(data).scores[model.variables].to_numpy()
    else:
        forecast = model.predict(data, context=CONTEXT)
        parts = {name: getattr(forecast, name) for name in ("observations", "lower", "upper")}
        found |= {name: own[:, CONTEXT:] for name, own in parts.items() if own is not None}
    if model._fitted.baselines is not None:
        verdicts = model.diagnose(data).mechanisms
        found["verdicts"] = np.array(sorted(f"{m['variable']} {m['verdict']}" for m in verdicts))
    if model._fitted.effects is not None:
        found["edges"] = np.array([f"{e['from']}->{e['to']}" for e in model.graph().edges], str)
    return found
