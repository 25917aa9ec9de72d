"""A closed loop. A controller is a model like any other, with actions and variables swapped."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from whyworld.data.clock import bridge_gaps
from whyworld.data.windows import Series
from whyworld.models.priors.prior import AbstractPrior, Drive


def as_controller_sees(series: Series) -> Series:
    """The actions as values, each led to by the variables of its own row."""
    values, actions = series.values, series.actions.copy()
    blind = np.count_nonzero(np.isnan(values), axis=1)
    # With many columns, scattered holes leave no row whole. Then a bridged reading must do.
    actions[blind > values.shape[1] // 10] = np.nan
    coming = np.nan_to_num(bridge_gaps(values)).take(np.arange(len(values)) + 1, 0, mode="clip")
    return Series(actions, coming, series.environment)


class _Loop(NamedTuple):
    plant: object
    controller: object
    z: Float[Array, " latent"]
    action: Float[Array, " action"]


class Policy(eqx.Module):
    """Chooses the actions of a forecast, on the plant's clock."""

    prior: AbstractPrior
    driven: Bool[np.ndarray, " action"]
    """The actions that follow the state."""

    def actions(
        self,
        plant: AbstractPrior,
        environment: Int[Array, ""],
        latents: Float[Array, "time latent"],
        actions: Float[Array, "time action"],
        observed: Bool[Array, "time latent"],
    ) -> Float[Array, "time action"]:
        """`actions`, with each NaN replaced by what the controller does there."""

        def advance(loop: _Loop, inputs: tuple[Array, Array, Array]) -> tuple[_Loop, Array]:
            actual, given, seen = inputs
            z = jnp.where(seen, actual, loop.z)
            controller, choice = self.prior.step(loop.controller, loop.action, Drive(z))
            action = jnp.where(jnp.isnan(given), choice.mean, given)
            carry, belief = plant.step(loop.plant, z, Drive(action))
            return _Loop(carry, controller, belief.mean, action), action

        carry, controller = (
            p.start(p.scenario(environment), key=None) for p in (plant, self.prior)
        )
        start = _Loop(carry, controller, latents[0], jnp.nan_to_num(actions[0]))
        return jax.lax.scan(advance, start, (latents, actions, observed))[1]
