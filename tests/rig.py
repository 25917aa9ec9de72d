"""A small system for tests: a mass on a spring, pushed by a motor, logged as a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

import whyworld
from whyworld import catalogue

STEP = 0.1
COLUMNS = {"observations": "position,speed", "actions": "push", "time": "time"}


def recording(seed, rows=200, stiffness=1.0):
    random = np.random.default_rng(seed)
    push = random.normal(size=rows // 4 + 1).repeat(4)[:rows]
    position, speed = np.zeros((2, rows))
    stiffness = np.broadcast_to(stiffness, rows)
    for t in range(rows - 1):
        force = 2 * push[t] - stiffness[t] * position[t] - 0.5 * speed[t]
        position[t + 1] = position[t] + STEP * speed[t] + 0.002 * random.normal()
        speed[t + 1] = speed[t] + STEP * force + 0.01 * random.normal()
    # Far from standard units, so that a forgotten scaling shows.
    columns = {"position": 500 + 100 * position, "speed": speed, "push": push}
    return pd.DataFrame({"time": STEP * np.arange(rows), **columns})


def read_for(method, source):
    """Logs of the rig, with what the method needs and without what it refuses."""
    recipe = catalogue.method(method).recipe()
    data = whyworld.read(source, **COLUMNS | ({"actions": None} if recipe.timeless else {}))
    if not recipe.needs_targets:
        return data
    random = np.random.default_rng(0)
    told = (replace(one, targets=random.random((len(one), 2)) < 0.2) for one in data.episodes)
    return replace(data, episodes=tuple(told))


def quick(method):
    """Arguments of `fit` that make a method finish at once, however poorly."""
    small = {"steps": 2, "hidden": 4, "window": 12, "latents": 3, "blocks": 1}
    if method in ("vcd", "rssm", "multi-rssm"):
        # One compiled call takes 50 steps, and costs no more than 2 would.
        # Adam compiles sooner than SOAP.
        small |= {"steps": 50, "adapt_steps": 50, "optimiser": "adam", "staged": False}
    if method == "auto":
        # The rig is linear, so the stages before gradient descent solve it.
        small = {"steps": 0, "gate_steps": 0}
    if method in ("ivae", "leap", "dms", "known-mechanism"):
        # Alike, so that they compile once. Untrained, they would prune every edge.
        small |= {"steps": 0, "octaves": 0, "edge_penalty": 0}
        small |= {
            "A": [[1, 100 * STEP], [-STEP / 100, 0.95]],
            "B": [[0], [0.2]],
            "offset": [0, 0.5],
        }
    if method in ("citris", "icitris", "dcdi"):
        small["steps"] = 0
    fields = catalogue.method(method).recipe().settings.model_fields
    settings = {name: value for name, value in small.items() if name in fields}
    return {"method": method, "effort": "quick", "settings": settings, "progress": False}


# With these, each method learns what the push does and that the spring has changed.
_ENOUGH = {
    **{
        method: {"steps": 1000, "rate": 0.03, "relaxation": "marginal"}
        for method in ("biscuit-vae", "biscuit-nf")
    },
    **{method: {"steps": 500} for method in ("ivae", "leap", "dms")},
    **{method: {"steps": 250} for method in ("citris", "icitris")},
    "vcd": {"steps": 200, "adapt_penalty": 0, "adapt_steps": 200, "adapt_rate": 0.02},
}


def trained(method):
    """Arguments of `fit` with which a method learns the rig, as cheaply as it can."""
    arguments = quick(method)
    return arguments | {"settings": arguments["settings"] | _ENOUGH.get(method, {})}
