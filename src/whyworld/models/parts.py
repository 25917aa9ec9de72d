"""Trees of modules as named arrays and a JSON description, and back, with no code run."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from whyworld.models.codecs.autoencoder import Autoencoder, FlowCodec, Residual
from whyworld.models.codecs.codec import IdentityCodec, LinearCodec
from whyworld.models.codecs.convolutional import ConvolutionalCodec, ConvolutionalLens
from whyworld.models.codecs.variational import VariationalCodec
from whyworld.models.feedback import Pilot
from whyworld.models.lenses.objects import Objects
from whyworld.models.lenses.palette import Palette
from whyworld.models.lenses.projection import Projection
from whyworld.models.lenses.sprite import Sprite
from whyworld.models.lenses.things.layer import Landmarks, Layer
from whyworld.models.lenses.things.lens import Reader, Things
from whyworld.models.lenses.things.locator import Locator
from whyworld.models.lenses.things.survey import Survey
from whyworld.models.priors.contact import Contact, ContactPrior
from whyworld.models.priors.features import Features
from whyworld.models.priors.interactions import InteractionPrior, Switch
from whyworld.models.priors.markov import Law, MarkovPrior
from whyworld.models.priors.recurrent_causal import CausalPrior
from whyworld.models.priors.recurrent_dense import DensePrior
from whyworld.models.priors.recurrent_prior import Transition
from whyworld.models.priors.sparse import Mechanism, SparsePrior
from whyworld.models.priors.switching import Rules
from whyworld.models.priors.targets import Conditional, TargetPrior
from whyworld.models.world_model import WorldModel
from whyworld.nn.flows import Bend, Flow, FlowBlock
from whyworld.nn.networks import MLP, Dense
from whyworld.nn.recurrent import GRU

Kinds = Mapping[str, type[eqx.Module]]

MODEL_KINDS: Kinds = {
    "world-model": WorldModel,
    "identity-codec": IdentityCodec,
    "linear-codec": LinearCodec,
    "variational-codec": VariationalCodec,
    "flow-codec": FlowCodec,
    "autoencoder": Autoencoder,
    "residual": Residual,
    "flow": Flow,
    "flow-block": FlowBlock,
    "bend": Bend,
    "projection": Projection,
    "objects": Objects,
    "palette": Palette,
    "sprite": Sprite,
    "things": Things,
    "things-survey": Survey,
    "things-locator": Locator,
    "things-reader": Reader,
    "things-layer": Layer,
    "things-landmarks": Landmarks,
    "convolutional-lens": ConvolutionalLens,
    "convolutional-codec": ConvolutionalCodec,
    "interaction-prior": InteractionPrior,
    "switch": Switch,
    "markov-prior": MarkovPrior,
    "markov-law": Law,
    "sparse-prior": SparsePrior,
    "sparse-mechanism": Mechanism,
    "rules": Rules,
    "contact-prior": ContactPrior,
    "contact": Contact,
    "features": Features,
    "pilot": Pilot,
    "recurrent-causal-prior": CausalPrior,
    "recurrent-dense-prior": DensePrior,
    "recurrent-transition": Transition,
    "target-prior": TargetPrior,
    "conditional": Conditional,
    "gru": GRU,
    "dense": Dense,
    "mlp": MLP,
}
"""Saved files hold these names and their classes' field names, so neither may ever change.
A new field needs a default."""


def take_apart(part: object, kinds: Kinds, path: str) -> tuple[Any, dict[str, np.ndarray]]:
    """A description that JSON can hold, and the arrays, each named by its place under `path`."""
    names = {kind: name for name, kind in kinds.items()}
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray | jax.Array):
            arrays[path] = np.asarray(value)
            return {"array": path, "host": isinstance(value, np.ndarray)}
        if type(value) is tuple:
            return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]
        if type(value) not in names:
            raise TypeError(f"{path} is a {type(value).__name__}, which is not a listed kind.")
        fields = {
            field.name: describe(getattr(value, field.name), f"{path}.{field.name}")
            for field in dataclasses.fields(value)
        }
        return {"kind": names[type(value)], "fields": fields}

    return describe(part, path), arrays


def rebuild(description: Any, arrays: Mapping[str, np.ndarray], kinds: Kinds) -> Any:
    """The inverse of `take_apart`. Raises KeyError or TypeError for a part that is not listed."""
    if isinstance(description, list):
        return tuple(rebuild(item, arrays, kinds) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        array = arrays[description["array"]]
        # `jnp.asarray` would compile a program for each shape.
        return array if description["host"] else jax.device_put(array)
    fields = {name: rebuild(value, arrays, kinds) for name, value in description["fields"].items()}
    return kinds[description["kind"]](**fields)
