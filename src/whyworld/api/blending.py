"""`--as A+B`: a model that also knows the sum of some changes."""

from dataclasses import replace

import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.core.errors import SettingError
from whyworld.models.blend import blended
from whyworld.report.text import listing, tell


def with_blend(fitted: Fitted, name: str | None) -> Fitted:
    """Return the model itself or, if `name` is a sum of its environments, one that knows that too.

    The result is not saved.
    """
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

    schema = schema.model_copy(update={"environments": (*schema.environments, name)})
    return replace(
        fitted,
        manifest=manifest.model_copy(update={"data": schema}),
        world=replace(blended(world, parts), pool=fitted.pool and fitted.pool.blended()),
        ridge=fitted.ridge.blended(parts),
        intervals=fitted.intervals.blended(parts),
        loop=fitted.loop and replace(fitted.loop, intervals=fitted.loop.intervals.blended(parts)),
    )
