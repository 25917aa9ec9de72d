"""A model's file gives the model as it was saved, or a message."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from saving import SEEDED

import whyworld
from whyworld import ModelFileError
from whyworld.core.storage.archive import read_archive, write_archive

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 5) | st.sampled_from([0.5, "", "dense", "effects"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["kind", "fields", "array", "host"]), inner)
    ),
    max_leaves=4,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "changed.safetensors"


def places(tree):
    """Each container in it, with each of its keys."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    return [place for key in keys for place in [(tree, key), *places(tree[key])]]


@SEEDED
@given(data=st.data(), patch=st.binary(max_size=4), dropped=st.sampled_from([0, 1, 4, 10**9]))
def test_a_cut_or_altered_file_is_refused(model_file, path, data, patch, dropped):
    whole = model_file.read_bytes()
    start = data.draw(st.integers(0, len(whole)))
    path.write_bytes(whole[:start] + patch + whole[start + dropped :])
    # The header is JSON, in which one kind of space is as good as another.
    if path.read_bytes().split() != whole.split():
        for verb in (whyworld.load, whyworld.inspect):
            with pytest.raises(ModelFileError, match=r"damaged|not a whyworld model|newer"):
                verb(path)


@SEEDED
@given(data=st.data(), value=JSON, is_removed=st.booleans())
def test_whatever_other_code_wrote_is_loaded_or_refused(model_file, path, data, value, is_removed):
    arrays, content = read_archive(model_file)
    every = places(content)
    container, key = every[data.draw(st.integers(0, len(every) - 1))]
    if is_removed:
        del container[key]
    else:
        container[key] = value
    write_archive(path, arrays, content)
    try:
        model = whyworld.load(path)
    except ModelFileError as error:
        assert "whyworld" in str(error) and str(path) in str(error)
    else:
        assert str(model) == str(whyworld.inspect(path))


@pytest.mark.parametrize("place", ["model", "world"])
def test_a_model_with_newer_parts_names_its_version(model_file, path, place):
    arrays, content = read_archive(model_file)
    content["model"]["version"] = "9.1"
    (content["model"] if place == "model" else content["parts"]["world"]["fields"])["new"] = 1
    write_archive(path, arrays, content)
    with pytest.raises(ModelFileError, match=r"from whyworld 9\.1.*Upgrade"):
        whyworld.load(path)


@pytest.mark.parametrize("name", ["planted", "planted:Part", "planted.Part", "planted/Part"])
def test_nothing_that_a_file_names_is_imported(model_file, path, monkeypatch, name):
    (path.parent / "planted.py").write_text("class Part: ...")
    monkeypatch.syspath_prepend(path.parent)
    arrays, content = read_archive(model_file)
    content["model"]["method"] = content["parts"]["world"]["kind"] = name
    write_archive(path, arrays, content)
    with pytest.raises(ModelFileError, match="not installed"):
        whyworld.load(path)
    assert "planted" not in sys.modules
