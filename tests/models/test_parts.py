import inspect
import json
import pkgutil
from importlib import import_module

import equinox as eqx
import jax
import numpy as np
import pytest

from whyworld import models
from whyworld.models.codecs.codec import AbstractCodec, LinearCodec
from whyworld.models.parts import MODEL_KINDS, rebuild, take_apart
from whyworld.models.priors.prior import AbstractPrior
from whyworld.nn.networks import MLP


def test_every_codec_and_prior_can_be_saved():
    concrete = {
        kind
        for module in pkgutil.walk_packages(models.__path__, "whyworld.models.")
        for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass)
        if issubclass(kind, AbstractCodec | AbstractPrior) and not inspect.isabstract(kind)
    }
    assert LinearCodec in concrete
    # A sum of environments is made for one forecast, and never saved.
    assert {kind.__name__ for kind in concrete - set(MODEL_KINDS.values())} <= {"BlendedPrior"}


def test_a_tree_survives_json():
    tree = (MLP.create([2, 3, 1], key=jax.random.key(0)), None, 0.5, "text", np.array([1e-300]))
    description, arrays = take_apart(tree, MODEL_KINDS, "tree")
    assert "tree.0.layers.1.weight" in arrays
    rebuilt = rebuild(json.loads(json.dumps(description)), arrays, MODEL_KINDS)
    assert eqx.tree_equal(rebuilt, tree, typematch=True)


def test_only_listed_kinds_are_saved_or_built():
    with pytest.raises(TypeError, match=r"tree\.0 is a Identity"):
        take_apart((eqx.nn.Identity(),), MODEL_KINDS, "tree")
    with pytest.raises(KeyError):
        rebuild({"kind": "builtins.dict", "fields": {}}, {}, MODEL_KINDS)
