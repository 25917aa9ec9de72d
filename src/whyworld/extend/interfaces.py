"""The interfaces that a plug-in implements, as Equinox modules."""

import equinox as eqx

from whyworld.models.codecs import codec
from whyworld.models.priors import prior


class AbstractCodec(codec.AbstractCodec, eqx.Module):
    """A codec maps frames to variables and back. Any leading axes are batch axes."""


class AbstractPrior(prior.AbstractPrior, eqx.Module):
    """A prior says how the variables move from one step to the next."""
