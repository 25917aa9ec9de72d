"""From equations on the host to mechanisms in a prior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from whyworld.core.progress import bar
from whyworld.core.threads import side_by_side
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.growth import MOST_FACTORS
from whyworld.methods.auto.discovery.structure import Discovery, MechanismEstimate
from whyworld.methods.auto.discovery.transitions import Transitions, transitions, typical_length
from whyworld.methods.auto.mechanisms.initial import InitialMechanism, initial_mechanisms
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.features import Feature, Features, Shape
from whyworld.models.priors.sparse import Mechanism, SparsePrior

_ROWS = 24_000
_MORE_LAGS = 2
_MARGIN = 0.25
_LIMIT = 3.0
# Many networks get further in the same time by being narrow, and taking more steps.
_FEW_NETWORKS, _WIDE, _NARROW = 8, 64, 32


def assemble(
    discovery: Discovery,
    series: Sequence[Series],
    *,
    clock: int,
    width: int | None,
    seed: int,
    diagnostic_prior: bool = False,
) -> SparsePrior:
    """Return a prior of the estimates' equations, with networks that add nothing yet.

    In a `diagnostic_prior`, a mechanism with a network gets no longer memory than in the search.
    """
    estimates = discovery.estimates
    delay = max(lag for estimate in estimates for lag in (0, *estimate.equation.lags.values()))
    more = int(np.clip(typical_length(series) // clock // 4 - 1, 0, _MORE_LAGS))
    steps = transitions(series, clock, 2 + delay + more, _ROWS)
    initials: list[InitialMechanism] = []

    def initialised(estimate: MechanismEstimate) -> list[InitialMechanism]:
        return initial_mechanisms(
            estimate,
            discovery.library,
            steps,
            0 if diagnostic_prior and estimate.network_gain else more,
        )

    with bar("Refining equations", len(estimates)) as advance:
        for found in side_by_side(initialised, estimates):
            initials += found
            advance(1)
    features = max(1, *(len(initial.features) for initial in initials))
    products = max(1, *(len(initial.products) for initial in initials))

    changes = np.array([estimate.changes for estimate in estimates]).T
    owners = np.zeros(changes.shape, np.int32)
    mechanisms = []
    networks = sum(bool(initial.network_inputs) for initial in initials)
    width = (width or (_WIDE if networks <= _FEW_NETWORKS else _NARROW)) if networks else 1
    for index, initial in enumerate(initials):
        owners[initial.environment or slice(None), initial.latent] = index
        random = np.random.default_rng([seed, initial.latent])
        network = MLP.drawn((features, width, width, 2), random, last_gain=0.0)
        network = replace(network, smooth=False)
        floor = estimates[initial.latent].equation.floor
        mechanisms.append(_mechanism(initial, steps, network, floor, features, products))

    edges = np.zeros((len(estimates), steps.history.shape[-1]))
    confidence, delays = np.zeros(edges.shape), np.zeros(edges.shape, np.int32)
    for latent, estimate in enumerate(estimates):
        for source, chance in estimate.parents.items():
            edges[latent, source], confidence[latent, source] = 1, chance
            delays[latent, source] = estimate.equation.delay(source)
    lowest, highest = steps.outcomes.min(axis=0), steps.outcomes.max(axis=0)
    reach = np.where(
        [estimate.integral for estimate in estimates], 1e6, _LIMIT * (highest - lowest)
    )
    reaches = [f.lag + 1 + (f.shape == Shape.CHANGE) for d in initials for f in d.features]
    return SparsePrior(
        bank=jax.device_put(jax.tree.map(lambda *parts: np.stack(parts), *mechanisms)),
        owners=jax.device_put(owners),
        edges=jax.device_put(edges),
        confidence=jax.device_put(confidence),
        changes=jax.device_put(changes),
        delays=jax.device_put(delays),
        limits=jax.device_put(np.array([lowest - reach, highest + reach])),
        depth=max(reaches, default=1),
    )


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
