"""A fit that is stopped, resumed, watched or broken."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
import pytest
from rig import quick, read_for

import whyworld
from whyworld import catalogue
from whyworld.core.storage import provenance


def interrupt(report):
    raise KeyboardInterrupt


@pytest.fixture
def fit(logs, tmp_path):
    def fit(data=logs.runs, **options):
        options = quick("rssm") | {"output": tmp_path / "m.safetensors"} | options
        return whyworld.fit(read_for("rssm", data), **options)

    return fit


def test_a_resumed_fit_writes_the_same_file_and_leaves_no_other(fit, fitted, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(callback=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == [".m.safetensors.checkpoint"]
    rest, whole = [], []
    fit(resume=True, callback=rest.append)
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]
    fitted("rssm").save(tmp_path / "unbroken.safetensors")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1

    fit(output=None, callback=whole.append)
    assert rest == whole[1:]
    assert whole[0].keys() == {"stage", "step", "steps", "loss"} and np.isfinite(whole[0]["loss"])


def test_the_checkpoint_of_another_fit_is_refused_and_kept(fit, logs, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        fit(callback=interrupt)
    with pytest.raises(whyworld.SettingError, match=r"other settings\..*leave out --resume"):
        fit(resume=True, seed=1)
    with pytest.raises(whyworld.SettingError, match=r"other data\."):
        fit(data=logs.normal, resume=True)
    monkeypatch.setattr(provenance, "sources", lambda: {"training": "edited"})
    with pytest.raises(whyworld.SettingError, match=r"other code\."):
        fit(resume=True)


def test_resuming_needs_an_output(fit):
    with pytest.raises(whyworld.SettingError, match="needs the `output`"):
        fit(resume=True, output=None)


def test_a_model_with_nan_is_never_saved(fit, fitted, tmp_path, monkeypatch):
    world = fitted("rssm")._fitted.world
    broken = jax.tree.map(lambda x: np.nan * np.array(x) if eqx.is_inexact_array(x) else x, world)
    recipe = replace(catalogue.method("rssm").recipe(), fit=lambda task, settings: broken)
    monkeypatch.setattr("whyworld.methods.vcd.rssm.RSSM", recipe)
    with pytest.raises(whyworld.DataError, match="diverged"):
        fit()
    assert not list(tmp_path.iterdir())
