"""A method of your own: each column is a sparse linear function of the frame before."""

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from whyworld import DataError, extend


class LassoSettings(extend.Settings):
    penalty: float = Field(default=0.01, ge=0, description="on the size of each weight")
    threshold: float = Field(default=0.1, gt=0, description="the least weight of an edge")
    steps: int = Field(default=400, ge=1, description="of gradient descent")


class LinearPrior(extend.AbstractPrior):
    laws: jax.Array  # (environment, variable, variables + actions + 1)
    variances: jax.Array  # (environment, variable)

    @property
    def latents(self):
        return self.laws.shape[1]

    @property
    def memory(self):
        return 1

    def start(self, scenario, *, key):
        own = scenario.environments, jnp.arange(self.latents)
        return self.laws[own], self.variances[own]

    def step(self, carry, z, drive):
        law, variance = carry
        return carry, extend.GaussianBelief(law @ jnp.r_[z, drive.action, 1.0], variance)

    def structure(self):
        return extend.Structure(edges=1.0 * (self.laws[0, :, :-1] != 0), changes=None)


def loss(law, batch, spent, key):
    causes, effects, penalty = batch
    return ((causes @ law.T - effects) ** 2).mean(0).sum() / 2 + penalty * abs(law[:, :-1]).sum()


def learn(task, settings, environment):
    """One environment's law, and the variance of its errors."""
    pairs = extend.Pairs.of([one for one in task.training if one.environment == environment])
    causes = np.c_[pairs.before, pairs.action, np.ones(pairs.size)]

    def batches(random, steps):
        rows = random.integers(pairs.size, size=(steps, 128))
        return causes[rows], pairs.after[rows], np.full(steps, settings.penalty)

    law = jnp.zeros((pairs.after.shape[1], causes.shape[1]))
    budget = extend.Budget(settings.steps, rate=0.05, final_rate=0.01)
    law = np.array(extend.descend(law, loss, batches, budget, label="Fitting", seed=task.seed))
    law[:, :-1] *= abs(law[:, :-1]) >= settings.threshold
    return law, (causes @ law.T - pairs.after).var(axis=0) + 1e-6


def assemble(learned):
    laws, variances = (jnp.array(np.stack(part)) for part in zip(*learned, strict=True))
    return extend.WorldModel(extend.IdentityCodec(), LinearPrior(laws, variances))


def fit(task, settings):
    if task.variables != "columns":
        raise DataError("lasso takes each column as a variable. Add --variables columns.")
    return assemble(learn(task, settings, one) for one in range(task.environments))


def adapt(model, task, settings, changed):
    """Keep the earlier environments, and learn the new one whole."""
    known = zip(model.prior.laws, model.prior.variances, strict=True)
    return assemble([*known, learn(task, settings, task.environments - 1)])


LASSO = extend.Recipe(LassoSettings, fit, adapt, parts={"linear-prior": LinearPrior})
