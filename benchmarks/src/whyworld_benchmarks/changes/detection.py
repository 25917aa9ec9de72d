"""Which of the particles' variables changed, from one short episode."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

import whyworld
from whyworld.analysis.scores.recovery import match
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.changes.interventions import (
    CLEAN,
    NOISY,
    UNSEEN,
    Sensing,
    independent_episodes,
    training_data,
)
from whyworld_benchmarks.findings import Finding, alarms, diagnosed, undecided
from whyworld_benchmarks.peers.detectors import detect
from whyworld_benchmarks.runs import by_episode
from whyworld_benchmarks.suite import FALSE_ALARM, OURS, Columns, Trial, merged, scored
from whyworld_benchmarks.table import Figures

# Episodes of each intervention, and undisturbed ones to count false alarms on.
_EPISODES = {"quick": (2, 20), "normal": (10, 200), "thorough": (30, 600)}
_NORMAL_EPISODES = 400


def detection(trial: Trial) -> Columns:
    return merged(*(_detect(trial, sensing) for sensing in (CLEAN, NOISY)))


def naming_figures(targets: Sequence[set[str]], findings: Sequence[Finding]) -> Figures:
    """Every variable in every episode is one case."""
    named = [set(finding.named) for finding in findings]
    right = sum(len(found & true) for found, true in zip(named, targets, strict=True))
    claimed, wanted = sum(map(len, named)), sum(map(len, targets))
    return {
        "F1 of the changed variables": 2 * right / (claimed + wanted),
        "precision": right / claimed if claimed else None,
        "recall": right / wanted,
        f"changed episodes called so, of {len(findings)}": alarms(findings),
    }


def _detect(trial: Trial, sensing: Sensing) -> Columns:
    label = f"the particles with noise {sensing.noise:g}"
    model = trial.fit(label, training_data(trial, sensing))
    each, healthy = _EPISODES[trial.effort]
    changed = independent_episodes(trial, sensing, UNSEEN, each, stream=1)
    (undisturbed,) = independent_episodes(trial, sensing, [0], healthy, stream=2)
    (normal,) = independent_episodes(trial, sensing, [0], _NORMAL_EPISODES, stream=3)
    names = normal.truth["names"]
    targets = [set(names[row]) for row in changed[0].truth["targets"] for _ in range(each)]
    runs = [run for data in (*changed, undisturbed) for run in by_episode(data)]

    with showing(False):
        true_names = _true_names(model, normal)
        ours = [_renamed(diagnosed(model, run, FALSE_ALARM), true_names) for run in runs]
    random = np.random.default_rng(trial.seed)
    known, asked = (
        [_positions(run, sensing.noise, random) for run in group]
        for group in (by_episode(normal), runs)
    )
    peers = detect(known, asked, FALSE_ALARM, trial.outside)
    same = {str(name): str(name) for name in names}
    findings = {OURS: ours} | {
        peer: [_renamed(one, same) for one in found] for peer, found in peers.items()
    }

    def figures(found: list[Finding]) -> Figures:
        on_changed, on_normal = found[: len(targets)], found[len(targets) :]
        rows = naming_figures(targets, on_changed) | {
            f"undisturbed called changed, of {healthy}": alarms(on_normal),
            f"undisturbed with cannot tell, of {healthy}": undecided(on_normal),
        }
        return {f"noise {sensing.noise:g}, {row}": figure for row, figure in rows.items()}

    return scored(findings, figures)


def _true_names(model: whyworld.Model, data: Trajectories) -> dict[str, str]:
    """A spare variable keeps its own name, so naming it is a mistake."""
    learned = np.concatenate(model.encode(data).variables)
    true = np.concatenate([episode.truth["variables"] for episode in data.episodes])
    pairs = zip(data.truth["names"], match(true, learned), strict=True)
    matched = {model.variables[index]: str(name) for name, index in pairs if index >= 0}
    return {name: matched.get(name, name) for name in model.variables}


def _renamed(finding: Finding, variables: Mapping[str, str]) -> Finding:
    """Actions are left out: the question is about the variables."""
    return replace(finding, named=[variables[name] for name in finding.named if name in variables])


def _positions(run: Trajectories, noise: float, random: np.random.Generator) -> Trajectories:
    """The peers cannot unmix, so they are given the true variables, with the sensors' noise."""
    (episode,) = run.episodes
    true = episode.truth["variables"]
    episode = replace(episode, observations=true + noise * random.normal(size=true.shape))
    schema = run.schema.model_copy(update={"observations": tuple(map(str, run.truth["names"]))})
    return replace(run, episodes=(episode,), schema=schema)
