"""The interfaces that a plug-in implements, as Equinox modules. Built-in parts pass for them."""

import equinox as eqx

from whyworld.models.codecs import codec
from whyworld.models.priors import prior


class AbstractCodec(codec.AbstractCodec, eqx.Module):
    """A codec maps frames to variables and back. Any leading axes are batch axes."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return (cls is AbstractCodec and codec.AbstractCodec in other.__mro__) or NotImplemented


class AbstractPrior(prior.AbstractPrior, eqx.Module):
    """A prior says how the variables move from one step to the next."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return (cls is AbstractPrior and prior.AbstractPrior in other.__mro__) or NotImplemented
