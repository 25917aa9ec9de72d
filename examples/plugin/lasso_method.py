"""A method of your own: each variable is a sparse linear function of the frame before."""

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from whyworld import DataError, extend


class LassoSettings(extend.Settings):
    """These are what `--set` can change."""

    penalty: float = Field(default=0.01, ge=0, description="on the size of each weight")
    threshold: float = Field(default=0.1, gt=0, description="the least weight of an edge")
    steps: int = Field(default=400, ge=1, description="of gradient descent")


class LinearPrior(extend.AbstractPrior):
    """This prior has a linear law with Gaussian noise for each environment."""

    laws: jax.Array  # (environment, variable, variables + actions + 1)
    variances: jax.Array  # (environment, variable)

    @property
    def latents(self):
        """The number of variables."""
        return self.laws.shape[1]

    @property
    def memory(self):
        """The steps that the prior must see before it forecasts."""
        return 1

    def start(self, scenario, *, key):
        """Return each variable's law and variance in its environment."""
        places = scenario.environments, jnp.arange(self.latents)
        return self.laws[places], self.variances[places]

    def step(self, carry, z, drive):
        """Return the carry, and the belief about the next variables."""
        law, variance = carry
        return carry, extend.GaussianBelief(law @ jnp.r_[z, drive.action, 1.0], variance)

    def structure(self):
        """Return the graph, which has an edge for each weight that is not 0."""
        return extend.Structure(edges=1.0 * (self.laws[0, :, :-1] != 0), changes=None)


def loss(law, batch, spent, key):
    """Return the lasso's objective on a batch."""
    causes, effects, penalty = batch
    return ((causes @ law.T - effects) ** 2).mean(0).sum() / 2 + penalty * abs(law[:, :-1]).sum()


def find_codec(task):
    """Return the columns, or their principal components where the variables are latent."""
    if task.variables == "columns":
        return extend.IdentityCodec()
    frames = extend.Pairs.of(task.training).before
    _, sds, axes = np.linalg.svd(frames / np.sqrt(len(frames)), full_matrices=False)
    kept = sds > 1e-3 * sds[0]
    return extend.LinearCodec.create(jnp.array(axes[kept].T / sds[kept]))


def learn(task, settings, codec, environment):
    """Return one environment's law, and the variance of its errors."""
    pairs = extend.Pairs.of(
        [episode for episode in task.training if episode.environment == environment]
    )
    if pairs.size < 20:
        raise DataError(f"lasso needs 20 whole steps per environment, not {pairs.size}. Add some.")
    pairs = pairs.through(lambda frames: codec.encode(frames).mean)
    causes = np.c_[pairs.before, pairs.action, np.ones(pairs.size)]

    def batches(random, steps):
        rows = random.integers(pairs.size, size=(steps, 128))
        return causes[rows], pairs.after[rows], np.full(steps, settings.penalty)

    law = jnp.zeros((pairs.after.shape[1], causes.shape[1]))
    budget = extend.Budget(settings.steps, rate=0.05, final_rate=0.01)
    law = np.array(extend.descend(law, loss, batches, budget, label="Fitting", seed=task.seed))
    law[:, :-1] *= abs(law[:, :-1]) >= settings.threshold
    return law, (causes @ law.T - pairs.after).var(axis=0) + 1e-6


def assemble(codec, learned):
    """Return the model of these environments' laws and variances."""
    laws, variances = (jnp.array(np.stack(part)) for part in zip(*learned, strict=True))
    return extend.WorldModel(codec, LinearPrior(laws, variances))


def fit(task, settings):
    """Learn a law for each environment."""
    codec = find_codec(task)
    return assemble(
        codec, (learn(task, settings, codec, index) for index in range(task.environments))
    )


def adapt(model, task, settings, changed):
    """Keep the earlier environments, and learn the new one whole."""
    known = zip(model.prior.laws, model.prior.variances, strict=True)
    new = learn(task, settings, model.codec, task.environments - 1)
    return assemble(model.codec, [*known, new])


LASSO = extend.Recipe(LassoSettings, fit, adapt, parts={"linear-prior": LinearPrior})
