"""From equations on the host to mechanisms in a prior."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.progress import bar
from whyworld.core.threads import side_by_side
from whyworld.data.split import least_typical_length
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.curves import least_room
from whyworld.methods.auto.discovery.estimates import Discovery, MechanismEstimate
from whyworld.methods.auto.discovery.growth import MOST_FACTORS
from whyworld.methods.auto.discovery.transitions import (
    Transitions,
    affordable_rows,
    transitions,
)
from whyworld.methods.auto.mechanisms.enrichment import LONGEST_MEMORY
from whyworld.methods.auto.mechanisms.initial import InitialMechanism, initial_forms
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.features import Feature, Features
from whyworld.models.priors.sparse import Mechanism, SparsePrior
from whyworld.models.trees import tree_map

_MOST_CELLS = 20_000_000
_MORE_LAGS = 2
# A memory uses up the start of each run, of which it may take this share.
_RUNS_PER_MEMORY = 10
_PILE_UP, _ROUNDING = 3, 1e-6
_MARGIN = 0.25
_LIMIT = 3.0
# Many networks get further in the same time by being narrow, and taking more steps.
_FEW_NETWORKS, _WIDE, _NARROW = 8, 64, 32


class Forms(NamedTuple):
    """Forms are rival mechanisms in one bank. The prior follows each variable's first."""

    prior: SparsePrior
    owners: Int[np.ndarray, "form environment latent"]
    """A variable that has fewer forms than others repeats its first."""
    rooms: Float[np.ndarray, " latent"]
    """The nats a step that a network may be expected to add to each first form."""
    is_markov: Bool[np.ndarray, " latent"]


def assemble(
    discovery: Discovery,
    series: Sequence[Series],
    *,
    clock: int,
    width: int | None,
    seed: int,
    diagnostic_prior: bool = False,
    with_rivals: bool = False,
) -> Forms:
    """Return a prior of the estimates' equations, with networks that add nothing yet.

    In a `diagnostic_prior`, a mechanism with a network gets no longer memory than in the search.
    """
    estimates, length = discovery.estimates, least_typical_length(series) // clock
    reach = max(f.reach for e in estimates for t in e.equation.terms for f in (Feature(0), *t))
    more = int(np.clip(length // 4 - 1, 0, _MORE_LAGS))
    longest = max(reach + 1 + more, min(length // _RUNS_PER_MEMORY, LONGEST_MEMORY))

    def sample(depth: int) -> Transitions:
        most = _MOST_CELLS // (depth * estimates[0].equation.steps.history.shape[-1])
        return transitions(
            series, clock, depth, min(affordable_rows(len(estimates)), most), discovery.calendar
        )

    # A long memory uses up the start of each run, so only the forms that have one pay for it.
    steps, deep = sample(reach + 1 + more), sample(longest) if with_rivals else None

    least = least_room(sum(len(episode.values) for episode in series) / clock)

    def initialised(estimate: MechanismEstimate) -> list[list[InitialMechanism]]:
        lags = 0 if diagnostic_prior and estimate.network_gain else more
        return initial_forms(
            estimate, discovery, steps, lags, deep, least, diagnostic=diagnostic_prior
        )

    by_variable = []
    with bar("Refining equations", len(estimates)) as advance:
        for forms in side_by_side(initialised, estimates):
            by_variable.append(forms)
            advance(1)
    ranked = [
        (rank, initial)
        for rank in range(max(map(len, by_variable)))
        for forms in by_variable
        for initial in (forms[rank] if rank < len(forms) else ())
    ]
    features = max(1, *(len(initial.features) for _, initial in ranked))
    products = max(1, *(len(initial.products) for _, initial in ranked))

    changes = np.array([estimate.changes for estimate in estimates]).T
    owners = np.zeros((ranked[-1][0] + 1, *changes.shape), np.int32)
    mechanisms = []
    networks = sum(bool(initial.network_inputs) for _, initial in ranked)
    width = (width or (_WIDE if networks <= _FEW_NETWORKS else _NARROW)) if networks else 1
    for index, (rank, initial) in enumerate(ranked):
        owners[rank or slice(None), initial.environment or slice(None), initial.latent] = index
        random = np.random.default_rng([seed, initial.latent])
        network = _silent_network((features, width, width, 2), random)
        floor = estimates[initial.latent].equation.floor
        read = deep if rank and deep else steps
        mechanisms.append(_mechanism(initial, read, network, floor, features, products))

    edges = np.zeros((len(estimates), steps.history.shape[-1]))
    confidence, delays = np.zeros(edges.shape), np.zeros(edges.shape, np.int32)
    for latent, estimate in enumerate(estimates):
        for source, chance in estimate.parents.items():
            edges[latent, source], confidence[latent, source] = 1, chance
            if source != latent:
                delays[latent, source] = estimate.equation.delay(source)
    prior = SparsePrior(
        bank=tree_map(lambda *parts: np.stack(parts), *mechanisms),
        owners=owners[0],
        edges=edges,
        confidence=confidence,
        changes=changes,
        delays=delays,
        limits=_limits(steps, [estimate.integral for estimate in estimates]),
        depth=max((f.reach for _, initial in ranked for f in initial.features), default=1),
        calendar=discovery.calendar,
        surprisal=np.array([estimate.surprisal for estimate in estimates]),
    )
    rooms = np.array([forms[0][0].room for forms in by_variable])
    return Forms(prior, owners, rooms, np.array([estimate.is_markov for estimate in estimates]))


def _limits(steps: Transitions, integrals: Sequence[bool]) -> Float[np.ndarray, "2 latent"]:
    """Return where each variable stops, as a count does at 0 or a tank at its brim."""
    ends = np.array([steps.outcomes.min(axis=0), steps.outcomes.max(axis=0)])
    reach = np.where(integrals, 1e6, _LIMIT * (ends[1] - ends[0]))
    is_at_end = np.abs(steps.outcomes[:, None] - ends) < _ROUNDING
    arrivals = np.sum(
        is_at_end & (np.abs(steps.history[:, :1, : len(reach)] - ends) > _ROUNDING), axis=0
    )
    # A coarse sensor repeats every value. Only a pile-up at the end shows a stop.
    inner = np.where(is_at_end, np.nan, steps.outcomes[:, None])
    nearest = np.array([np.fmin.reduce(inner[:, 0]), np.fmax.reduce(inner[:, 1])])
    beside = np.sum(np.abs(steps.outcomes[:, None] - nearest) < _ROUNDING, axis=0)
    stops = (arrivals > 0) & (is_at_end.sum(axis=0) > _PILE_UP * (beside + 1))
    return np.where(stops, ends, ends + [[-1], [1]] * reach)


def _silent_network(sizes: Sequence[int], random: np.random.Generator) -> MLP:
    """Return a ReLU network on the host, with LeCun-normal weights and an output of 0."""
    weights: list[Any] = [random.normal(0, size[0] ** -0.5, size) for size in pairwise(sizes)]
    weights[-1] *= 0
    return MLP(tuple(Dense(w.astype(np.float32), np.float32(0 * w[0])) for w in weights))


def _mechanism(
    initial: InitialMechanism,
    steps: Transitions,
    network: MLP,
    floor: float,
    features: int,
    products: int,
) -> Mechanism:
    place = {feature: index for index, feature in enumerate(initial.features)}
    padded = initial.features + [Feature(initial.latent, gain=0.0)] * (features - len(place))
    factors = np.full((products, MOST_FACTORS), features, np.int32)
    coefficients = np.zeros(1 + features + products)
    for term, coefficient in zip(initial.terms, initial.fit.coefficients, strict=True):
        if len(term) > 1:
            product = initial.products.index(term)
            factors[product, : len(term)] = [place[feature] for feature in term]
            coefficients[1 + features + product] = coefficient
        else:
            coefficients[1 + place[term[0]] if term else 0] += coefficient
    # They stay on the host until the bank is stacked.
    arrays: dict[str, Any] = {
        "bounds": _bounds(steps.read(padded)),
        "factors": factors,
        "coefficients": coefficients,
        "input_mask": np.array(
            [feature in initial.network_inputs for feature in padded], np.float32
        ),
        "unit": np.float32(initial.fit.residuals.std() if initial.network_inputs else 0),
        "scale": np.float32(initial.fit.scale),
        "floor": np.float32(floor),
        "leverage": np.diag(np.eye(len(coefficients))[0]),
    }
    return Mechanism(features=Features.of(padded), network=network, **arrays)


def _bounds(readings: Float[np.ndarray, "row feature"]) -> Float[np.ndarray, "2 feature"]:
    lowest, highest = readings.min(axis=0), readings.max(axis=0)
    return np.array([lowest, highest]) + _MARGIN * (highest - lowest) * np.array([[-1], [1]])
