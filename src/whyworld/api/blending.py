"""`--as A+B`: a model that also knows the sum of some changes."""

from dataclasses import replace

import numpy as np

from whyworld.analysis.intervals import Intervals
from whyworld.api.fitted import Fitted
from whyworld.api.text import listing, tell
from whyworld.core.errors import SettingError
from whyworld.models.blend import BlendedPrior


def knowing(fitted: Fitted, name: str | None) -> Fitted:
    """The model itself, unless `name` is a sum of its environments. The result is not saved."""
    manifest, world, schema = fitted.manifest, fitted.world, fitted.manifest.data
    if name is None or name in schema.environments or "+" not in name:
        return fitted
    parts = [schema.environment_index(part.strip()) for part in name.split("+")]
    changes = world.prior.structure().changes
    if changes is None:
        raise SettingError(
            f"The method {manifest.method} does not learn which mechanisms change, so it cannot "
            "combine environments. Name one, or fit with the default method."
        )
    shared = (np.asarray(changes)[sorted(set(parts))] > 0.5).sum(axis=0) > 1
    if shared.any():
        tell(
            f"More than one of {name} changes {listing(np.array(manifest.names)[shared])}. "
            "For each, the last one named that changes it holds."
        )

    def widest(intervals: Intervals) -> Intervals:
        widths = intervals.widths[parts].max(axis=0, keepdims=True)
        return replace(intervals, widths=np.concatenate([intervals.widths, widths]))

    policy = world.policy and replace(
        world.policy, prior=BlendedPrior.of(world.policy.prior, parts)
    )
    weights = fitted.ridge.weights
    summed = weights[0] + (weights[sorted(set(parts))] - weights[0]).sum(axis=0)
    schema = schema.model_copy(update={"environments": (*schema.environments, name)})
    return replace(
        fitted,
        manifest=manifest.model_copy(update={"data": schema}),
        world=replace(world, prior=BlendedPrior.of(world.prior, parts), policy=policy),
        ridge=replace(fitted.ridge, weights=np.concatenate([weights, summed[None]])),
        intervals=widest(fitted.intervals),
        loop=fitted.loop and replace(fitted.loop, intervals=widest(fitted.loop.intervals)),
    )
