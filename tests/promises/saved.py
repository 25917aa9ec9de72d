"""Models that a release saved, each with an input and what it answered. They are never remade."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).with_name("models")
NAMES = sorted(folder.name for folder in FOLDER.glob("*/"))
MODEL, ANSWERS, DIAGNOSES = "model.safetensors", "answers.npz", "diagnoses.json"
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
        found["verdicts"] = np.array(_verdicts(model, data))
    if model._fitted.effects is not None:
        found["edges"] = np.array([f"{e['from']}->{e['to']}" for e in model.graph().edges], str)
    return found


def diagnoses_of(model, path):
    """The verdicts on an input, and on the same with its rows shuffled, which breaks its laws."""
    shuffle = np.random.default_rng(0).permutation
    if path.suffix == ".csv":
        data = pd.read_csv(path)
        observed = [
            name
            for name in data
            if name not in ("time", *model._fitted.manifest.data.in_columns().actions)
        ]
        rows = shuffle(len(data))
        broken = data.assign(**{name: data[name].to_numpy()[rows] for name in observed})
    else:
        data = dict(np.load(path))
        broken = data | {"observations": shuffle(data["observations"], axis=1)}
    return {"as recorded": _verdicts(model, data), "shuffled": _verdicts(model, broken)}


def _verdicts(model, data):
    return sorted(f"{m['variable']} {m['verdict']}" for m in model.diagnose(data).mechanisms)
