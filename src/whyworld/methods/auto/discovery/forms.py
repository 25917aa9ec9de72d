"""The search for every variable's equation, in a library of features that they share."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.core.progress import bar
from whyworld.core.scaling import Scaling
from whyworld.core.threads import side_by_side
from whyworld.methods.auto.discovery.estimates import SearchOptions
from whyworld.methods.auto.discovery.library import frequencies, sign, waves
from whyworld.methods.auto.discovery.parents import (
    Form,
    Standard,
    best_form,
    description_length,
    linear_forms,
    with_valves,
)
from whyworld.methods.auto.discovery.transitions import (
    Transitions,
)
from whyworld.models.priors.features import Feature, Shape


def search_forms(
    steps: Transitions,
    floors: Float[np.ndarray, " latent"],
    search: SearchOptions,
    scaling: Scaling | None,
) -> tuple[list[Form], list[Feature]]:
    """Return each variable's best form, and the library of features that they were made from."""
    penalty, latents = search.edge_penalty, range(len(floors))
    standard = Standard(-np.log(search.false_discoveries), penalty)

    def outlined(latent: int, curves: Sequence[Feature] = ()) -> list[Form]:
        own = steps.given_knowledge(search.knowledge, latent)
        return linear_forms(own, latent, floors[latent], penalty, curves)

    def completed(latent: int) -> Form:
        forms, curves = linear[latent], [f for f in library if f.shape == Shape.WAVE]
        if curves and not forms[0].integral:
            forms = [outlined(latent, curves)[0], *forms[1:]]
        best = best_form(forms, library, penalty, standard)
        return best if scaling is None else with_valves(best, standard)

    with bar("Finding parents", 3 * len(floors)) as advance:
        linear, best = [], []
        for forms in side_by_side(outlined, latents):
            linear.append(forms)
            advance(1)
        shortest = [min(f, key=lambda f: description_length(f.equation, penalty)) for f in linear]
        library = _library(steps, shortest, scaling, search.periods)
        for form in side_by_side(completed, latents):
            best.append(form)
            advance(2)
    return best, library


def _library(
    steps: Transitions,
    outlines: Sequence[Form],
    scaling: Scaling | None,
    periods: Float[np.ndarray, " latent"] | None,
) -> list[Feature]:
    features = [feature for source in steps.varying for feature in steps.motion(source)]
    features = [f for f in features if f.shape != Shape.VALUE or f.source not in steps.turning]
    driven = [start.equation for start in outlines if not start.integral]
    integrals = [latent for latent, start in enumerate(outlines) if start.integral]
    spreads = {latent: scaling.spread[latent] if scaling else None for latent in integrals}
    turning = frequencies(driven, spreads) if driven else {}
    if periods is not None:
        turning |= {latent: float(2 * np.pi / periods[latent]) for latent in steps.turning}
    for latent, start in enumerate(outlines):
        zero = -scaling.centre[latent] / scaling.spread[latent] if scaling else 0.0
        if latent in turning:
            features += waves(latent, turning[latent], zero)
        elif scaling and start.equation.sources and abs(zero) < 1:
            features.append(sign(latent, zero))
    return features
