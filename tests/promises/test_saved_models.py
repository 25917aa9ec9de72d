"""A model that any release saved still opens, and still answers as it did."""

import json
import re

import numpy as np
import pytest
from promises.saved import (
    ANSWERS,
    DIAGNOSES,
    FOLDER,
    MODEL,
    NAMES,
    answers_of,
    diagnoses_of,
    input_of,
)
from scipy.stats import spearmanr

import whyworld
from whyworld import catalogue
from whyworld.api.fitted import LAYOUTS
from whyworld.core.storage.archive import FORMAT_VERSION, read_archive

REMEDY = "Add a maker to tests/promises/add_models.py if none gives it, and run `make promises`."


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_answers_as_it_did(name):
    model, path = whyworld.load(FOLDER / name / MODEL), input_of(FOLDER / name)
    assert diagnoses_of(model, path) == json.loads((FOLDER / name / DIAGNOSES).read_bytes())
    found = answers_of(model, path)
    with np.load(FOLDER / name / ANSWERS) as answers:
        for key, expected in answers.items():
            if expected.dtype.kind == "U":
                assert found[key].tolist() == expected.tolist()
                continue
            if key == "scores":
                # Their scale is the detector's own, and only their order is promised.
                known = np.isfinite(expected)
                assert spearmanr(found[key][known], expected[known])[0] > 0.9
                continue
            # Another CPU rounds otherwise, and a pixel may then fall on the next level.
            spread = np.nanstd(expected, axis=tuple(range(expected.ndim - 1)))
            slack = 2 if expected.dtype == np.uint8 else 0.01 * spread + 1e-4
            np.testing.assert_allclose(found[key] / slack, expected / slack, 0, 1, err_msg=key)


def test_every_method_has_a_saved_model_of_the_present_format():
    present = [name for name in NAMES if name.endswith(f"-format-{FORMAT_VERSION}")]
    saved = {whyworld.inspect(FOLDER / name / MODEL).to_dict()["method"] for name in present}
    assert saved == set(catalogue.METHODS), REMEDY


def test_every_kind_of_part_is_in_a_saved_model():
    manifests = json.dumps([read_archive(FOLDER / name / MODEL)[1] for name in NAMES])
    assert set(re.findall(r'"kind": "([^"]+)"', manifests)) >= set(LAYOUTS), REMEDY
