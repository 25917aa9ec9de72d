"""Save each model that is missing from `models`, and leave those that are there as they are.

They are fitted just long enough that no weight is still at its start, and need not be good.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from api.test_turntable import turntable
from filming import filmed
from methods.test_features import tiny_resnet, workbench
from methods.test_keypoints import twins
from methods.test_real_logs import shifts, tanks
from methods.test_things import panel
from promises.saved import (
    ANSWERS,
    CONTEXT,
    DIAGNOSES,
    FOLDER,
    MODEL,
    answers_of,
    diagnoses_of,
    input_of,
)
from rig import quick, read_for, recording
from systems import EQUATIONS_ONLY, oven

import whyworld
from whyworld import catalogue
from whyworld.core.storage.archive import FORMAT_VERSION
from whyworld.methods.auto.features.pretrained import backbone_of

ROWS = CONTEXT + 10
BRIEFLY = {"steps": 20, "gate_steps": 20, "hidden": 4}
SMALL_FILM = {"observation": "images", "size": 24, "particles": 3, "interventions": 0}


def fit(data, settings, **options):
    return whyworld.fit(data, settings=settings, effort="quick", progress=False, **options)


def clip(episode):
    return {"observations": episode.observations[None], "actions": episode.actions[None, :-1]}


def beginning(arrays):
    frames, actions = arrays["observations"], arrays["actions"]
    return {"observations": frames[:1, :ROWS], "actions": actions[:1, : ROWS - 1]}


def of_the_rig(method, **options):
    """Adapted, so that the forecast is that of a mechanism which `adapt` added."""
    runs = {"normal": [recording(0, 200), recording(1, 220)], "soft": recording(2, 240, 0.3)}
    settings = quick(method)["settings"]
    settings |= {name: BRIEFLY["steps"] for name in ("steps", "adapt_steps") if name in settings}
    model = fit(read_for(method, runs), settings, method=method, **options)
    adapted = model.adapt(recording(3, 260, 4), name="stiff", progress=False)
    return adapted, recording(4, ROWS, 4)


def networks():
    """Long enough for the gated networks, and under a controller."""
    loop = partial(oven, feedback=1.0, drive=0.3)
    runs = [loop(seed).assign(wall=lambda run: np.abs(run["wall"] - 50)) for seed in range(5)]
    return fit(runs, BRIEFLY | {"gate_steps": 600}, actions="heater"), runs[0][:ROWS]


def plant():
    """With a calendar, a hidden state, a dead band and a pool of forecasts."""
    log = pd.concat([shifts(0), tanks(0, 24 * 70)], axis=1)
    return fit(log, {}, actions="u"), log[-ROWS:]


def regimes():
    runs = [recording(seed, 400, stiffness) for seed, stiffness in enumerate((1, 3, 1))]
    model = fit(runs, EQUATIONS_ONLY | {"hidden": 4}, actions="push", environment="auto")
    return model, recording(4, ROWS)


def kinds():
    settings = EQUATIONS_ONLY | {"clock": 1, "contacts": False, "hidden": 4}
    model = fit(turntable(0, 900), settings, actions="lever,brake", kinds="gear=category")
    return model, turntable(1, ROWS)


def contacts():
    world = {"particles": 3, "observation": "state", "interventions": 0, "length": 50, "run": 50}
    world |= {"radius": 0.4, "episodes": 160, "policy": "exploring"}
    data = whyworld.simulate("particles", settings=world)
    bumpy = data.truth["contacts"][:, CONTEXT : ROWS - 1].sum(axis=(1, 2)).argmax()
    return fit(data, EQUATIONS_ONLY | {"hidden": 4}), beginning(clip(data.episodes[bumpy]))


def of_a_film(world, settings, **options):
    data = whyworld.simulate("particles", settings=SMALL_FILM | world)
    return fit(data, settings, **options), beginning(clip(data.episodes[0]))


def tiles():
    world = {"variables": 2, "episodes": 4, "length": 500, "independent": 0, "triplets": 0}
    data = whyworld.read(whyworld.simulate("voronoi", settings=world), size=6)
    settings = {"steps": 20, "octaves": 0, "lens": "components", "family": "interactions"}
    return fit(data, settings), beginning(clip(data.episodes[0]))


def things():
    arrays = panel(0)[0]
    arrays["observations"] = arrays["observations"][:, :, 1::3, ::2]
    return fit(arrays, {"steps": 900, "octaves": 0, "lens": "things"}), beginning(arrays)


def measured():
    """A region of a video, with its camera and a measured column."""
    frames, table = filmed(0, 120)
    arrays = {
        "observations": frames[None, :, ::3, ::3],
        "actions": table[["push_x", "push_y"]].to_numpy()[None],
        "measurements": table[["heat"]].to_numpy()[None],
    }
    settings = EQUATIONS_ONLY | {"lens": "components", "latents": 2, "hidden": 4}
    start = {name: values[:, :ROWS] for name, values in arrays.items()}
    return fit(arrays, settings, region=(3, 2, 10, 10)), start


def without_camera(frames, settings):
    model = fit({"observations": frames}, EQUATIONS_ONLY | {"hidden": 4} | settings)
    return whyworld.Model(replace(model._fitted, camera=None)), {"observations": frames[:1, :ROWS]}


def features():
    """The backbone is a tiny random one, so that nobody else's weights are kept here."""
    frames, backbone = workbench(0, 4)[0]["observations"], backbone_of(tiny_resnet())
    with mock.patch("whyworld.methods.auto.video.fetch_backbone", lambda: backbone):
        return without_camera(frames, {"lens": "features", "latents": 2})


CONVOLUTIONS = {"steps": 2, "pretraining_steps": 50, "joint_steps": 2, "hidden": 4, "latents": 3}
CONVOLUTIONS |= {"channels": 2, "pixels": 16, "window": 6}
HISTOGRAMS = {"histograms": True, "steps": 2, "latents": 2, "blocks": 1, "hidden": 4}
# Each gives a model, and a table or arrays to ask it about.
MAKERS = {
    **{method: partial(of_the_rig, method) for method in catalogue.METHODS},
    **{
        f"{method}-format-{FORMAT_VERSION}": partial(of_the_rig, method)
        for method in catalogue.METHODS
    },
    **{
        f"{method}-latent": partial(of_the_rig, method, variables="latent")
        for method in ("auto", "vcd", "icitris")
    },
    "auto-networks": networks,
    "auto-networks-format-2": networks,
    "auto-format-2": partial(of_the_rig, "auto"),
    "auto-plant": plant,
    "auto-regimes": regimes,
    "auto-kinds": kinds,
    "auto-contacts": contacts,
    "auto-objects": partial(of_a_film, {"episodes": 10}, EQUATIONS_ONLY | {"hidden": 4}),
    "auto-keypoints": lambda: without_camera(twins(150, 2)[0][None], {}),
    "auto-features": features,
    "auto-tiles": tiles,
    "auto-things": things,
    "auto-measured": measured,
    "vcd-images": partial(of_a_film, {"episodes": 4}, CONVOLUTIONS, method="vcd"),
    "ivae-histograms": partial(of_a_film, {"episodes": 1, "size": 16}, HISTOGRAMS, method="ivae"),
    "vcd-broadcast": partial(of_a_film, {"episodes": 4}, CONVOLUTIONS, method="vcd"),
}


def add(name):
    model, data = MAKERS[name]()
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, name)
        draft.mkdir()
        model.save(draft / MODEL)
        if isinstance(data, pd.DataFrame):
            data.to_csv(draft / "input.csv", index=False, float_format="%.6g")
        else:
            np.savez_compressed(draft / "input.npz", **data)
        answers = answers_of(whyworld.load(draft / MODEL), input_of(draft))
        np.savez_compressed(draft / ANSWERS, **answers)
        shutil.copytree(draft, FOLDER / name)


if __name__ == "__main__":
    for name in sys.argv[1:] or MAKERS:
        if not (FOLDER / name).exists():
            add(name)
            print(f"Added {name}.")
        if not (path := FOLDER / name / DIAGNOSES).exists():
            found = diagnoses_of(whyworld.load(FOLDER / name / MODEL), input_of(FOLDER / name))
            path.write_text(json.dumps(found, indent=1) + "\n")
