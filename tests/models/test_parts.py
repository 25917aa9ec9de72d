import dataclasses
import inspect
import json
import pkgutil
from importlib import import_module

import equinox as eqx
import jax
import numpy as np
import pytest

from whyworld import models
from whyworld.api.fitted import LAYOUTS
from whyworld.core.storage.parts import Layout, rebuild, take_apart
from whyworld.models.codecs.codec import AbstractCodec, LinearCodec
from whyworld.models.nn.networks import MLP
from whyworld.models.parts import MODEL_LAYOUTS
from whyworld.models.priors.prior import AbstractPrior


def test_every_codec_and_prior_can_be_saved():
    concrete = {
        kind
        for module in pkgutil.walk_packages(models.__path__, "whyworld.models.")
        for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass)
        if issubclass(kind, AbstractCodec | AbstractPrior) and not inspect.isabstract(kind)
    }
    assert LinearCodec in concrete
    # A sum of environments is made for one forecast, and never saved.
    saved = {layout.part for layout in MODEL_LAYOUTS.values()}
    assert {kind.__name__ for kind in concrete - saved} <= {"BlendedPrior"}


def test_a_tree_survives_json():
    tree = (MLP.create([2, 3, 1], key=jax.random.key(0)), None, 0.5, "text", np.array([1e-300]))
    description, arrays = take_apart(tree, MODEL_LAYOUTS, "tree")
    assert "tree.0.layers.1.weight" in arrays
    rebuilt = rebuild(json.loads(json.dumps(description)), arrays, MODEL_LAYOUTS, jax.device_put)
    assert eqx.tree_equal(rebuilt, tree, typematch=True)


def test_only_listed_kinds_are_saved_or_built():
    with pytest.raises(TypeError, match=r"tree\.0 is a Identity"):
        take_apart((eqx.nn.Identity(),), MODEL_LAYOUTS, "tree")
    with pytest.raises(KeyError):
        rebuild({"kind": "builtins.dict", "fields": {}}, {}, MODEL_LAYOUTS, jax.device_put)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_names_every_field_of_its_class(layout):
    assert set(layout.attributes.values()) == {one.name for one in dataclasses.fields(layout.part)}


def test_renaming_a_field_in_python_leaves_the_file_as_it_was():
    before = dataclasses.make_dataclass("Before", ["heard", "unit"])
    after = dataclasses.make_dataclass("After", ["unit", "input_mask"])
    old, new = Layout.of(before, "heard unit"), Layout.of(after, "heard=input_mask unit")
    description, arrays = take_apart(before(np.ones(2), 3), {"part": old}, "root")
    part = rebuild(description, arrays, {"part": new}, jax.device_put)
    assert part.input_mask.tolist() == [1, 1] and part.unit == 3
    assert take_apart(part, {"part": new}, "root")[0] == description
