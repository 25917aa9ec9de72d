"""Data without time: each row of a table, or each episode of one frame, is a sample."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from whyworld import catalogue
from whyworld.core.errors import DataError, SettingError
from whyworld.core.settings import Variables
from whyworld.data.columns.names import Columns
from whyworld.data.targets import count_targets, of_episode
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.report.text import counted, listing

_FEWEST_SAMPLES = 30
_MOST_COLUMNS = 64
_DEPENDENT = 0.5

Named = str | Mapping[str, str | Sequence[str]]


def in_runs(data: Trajectories) -> Trajectories:
    """Join episodes of one frame into one per file and environment, whose rows count them."""
    if max(map(len, data.episodes)) > 1:
        return data
    runs, numbers = defaultdict(list), defaultdict(int)
    for episode in data.episodes:
        runs[episode.file, episode.environment].append((numbers[episode.file], episode))
        numbers[episode.file] += 1
    count, episodes = count_targets(data.episodes), []
    for (file, environment), run in runs.items():
        rows, samples = zip(*run, strict=True)
        values = np.concatenate([sample.observations for sample in samples])
        actions = np.concatenate([sample.actions for sample in samples])
        targets = (
            np.concatenate([of_episode(sample, count) for sample in samples]) if count else None
        )
        episodes.append(
            Episode(values, actions, environment, file, np.array(rows), targets=targets)
        )
    return replace(data, episodes=tuple(episodes))


def as_samples(data: Trajectories, method: str, variables: Variables | None) -> Trajectories:
    """Return the data as samples without time, or say why the method cannot take it."""
    schema = data.schema
    if schema.image or variables == "latent":
        told = " or ".join(catalogue.methods_that(lambda recipe: recipe.needs_targets))
        raise DataError(
            f"The method {method} needs the variables themselves, as columns. For images or "
            f"mixtures that were recorded in time, use the default method, or else {told}."
        )
    if schema.actions:
        raise DataError(
            f"The method {method} takes samples without time, so no action leads from one to the "
            f"next. Give {listing(schema.actions)} as observations, or leave them out."
        )
    if not 2 <= len(schema.observations) <= _MOST_COLUMNS:
        raise DataError(
            f"The method {method} takes from 2 to {_MOST_COLUMNS} columns, and the data has "
            f"{len(schema.observations)}. Choose them with --observations."
        )
    if len(schema.environments) < 2:
        raise DataError(
            f"The method {method} needs an environment with an intervention beside the reference, "
            "and the data has only one. Give each its own folder, or label the samples: with "
            "--environment COLUMN in a table, or with `environment` in arrays."
        )
    data = in_runs(data)
    for name in schema.environments:
        tables = (episode.observations for episode in data.episodes if episode.environment == name)
        if (
            rows := sum(int(np.isfinite(table).all(axis=1).sum()) for table in tables)
        ) < _FEWEST_SAMPLES:
            raise DataError(
                f"The environment {name} has {counted(rows, 'complete row')}, and at least "
                f"{_FEWEST_SAMPLES} are needed. Record more, or leave out that environment or the "
                "columns that are often missing."
            )
    return data


def known_targets(
    data: Trajectories, named: Named | None
) -> Bool[np.ndarray, "environment variable"] | None:
    """Return each environment's targets: those `named`, else any that the data holds."""
    schema = data.schema
    if named is None and not count_targets(data.episodes):
        return None
    known = _recorded(data) if named is None else _parsed(named, data)
    if known[0].any():
        raise DataError(
            f"The reference, {schema.reference}, has targets. Name an environment without "
            "interventions with --reference."
        )
    if not known.any():
        raise DataError(
            "No environment has a target, so nothing shows which way an edge points. Name the "
            "columns that each one intervened on, or leave `targets` out to have them found."
        )
    return known


def _recorded(data: Trajectories) -> Bool[np.ndarray, "environment variable"]:
    count, known = len(data.schema.observations), []
    for name in data.schema.environments:
        flags = np.concatenate(
            [of_episode(e, count) for e in data.episodes if e.environment == name]
        )
        if (flags != flags[0]).any():
            raise DataError(
                f"The `targets` differ within the environment {name}. Give each set of targets "
                "its own `environment`, and `targets` the shape (episodes, variables)."
            )
        known.append(flags[0])
    return np.array(known)


def _parsed(named: Named, data: Trajectories) -> Bool[np.ndarray, "environment variable"]:
    environments, columns = data.schema.environments, Columns(data.schema.observations, "the data")
    if isinstance(named, str):
        # An environment's name may hold a "=" of its own.
        parts = (part.rpartition("=") for part in named.split(";") if part.strip())
        named = {name: wanted for name, _, wanted in parts}
    named = {name.strip(): wanted for name, wanted in named.items()}
    if unknown := [name for name in named if name not in environments]:
        raise SettingError(
            f"targets names the environment {unknown[0]!r}, but there are only "
            f"{listing(environments)}. Write ENVIRONMENT=COLUMN,COLUMN for each, with ; between."
        )
    if lacking := [name for name in environments[1:] if name not in named]:
        raise SettingError(
            f"targets says nothing of {listing(lacking)}. Add each, with nothing after the = if "
            "it has no target, or leave the setting out to have all of them found."
        )
    known = np.zeros((len(environments), len(columns.names)), bool)
    for name, wanted in named.items():
        if wanted:
            known[environments.index(name), columns.select(wanted, "targets")] = True
    return known


def sample_warnings(
    data: Trajectories,
    edges: Bool[np.ndarray, "effect cause"],
    changes: Bool[np.ndarray, "environment variable"],
) -> list[str]:
    """Return warnings of edges whose direction is open, and of rows that are not independent."""
    names, found = data.schema.observations, []
    # Such an edge can be turned round without changing any independence (Hauser and Bühlmann).
    open_ = [
        f"{names[cause]} -> {names[effect]}"
        for effect, cause in np.argwhere(edges).tolist()
        if np.flatnonzero(edges[effect] != edges[cause]).tolist() == [cause]
        and not (changes[:, effect] != changes[:, cause]).any()
    ]
    if open_:
        found.append(
            f"No intervention settles the direction of {listing(open_)}, nor that of edges which "
            "follow from it. Record an intervention on one end."
        )
    centred = [np.nan_to_num(e.observations - _mean(e.observations)) for e in data.episodes]
    together = sum(np.sum(values[1:] * values[:-1], axis=0) for values in centred)
    following = together > _DEPENDENT * sum(np.sum(values**2, axis=0) for values in centred)
    if np.any(following):
        found.append(
            f"Each row resembles the one before in {listing(np.array(names)[following])}, but "
            "the rows were taken as independent samples. If they are a recording in time, use the "
            "default method."
        )
    return found


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
