"""A new fit still gives the graphs, forecasts and verdicts that were pinned."""

import json

import pytest
from promises.pinned import CASES, RECORD, answers_of


@pytest.mark.parametrize("case", CASES)
def test_a_fit_answers_as_was_pinned(case):
    found, pinned = answers_of(case), json.loads(RECORD.read_bytes())[case]
    assert found["words"] == pinned["words"]
    for question, numbers in pinned["numbers"].items():
        # Another CPU rounds otherwise.
        assert found["numbers"][question] == pytest.approx(numbers, abs=0.003), question
