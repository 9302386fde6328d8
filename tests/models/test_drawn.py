"""A plain evaluation of any step function has no violation."""

import collections

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import snnref
from tests.models import drawn
from tests.models.samples import sample

pytest.importorskip("torch", minversion="2.1")  # for fp16 functions on the CPU
FORMATS = {"fp32": np.float32, "fp16,accumulator=fp16": np.float16}


@pytest.mark.parametrize("numerics", FORMATS)
def test_a_random_step_has_no_violation_and_mostly_passes(numerics):
    verdicts = collections.Counter()

    @hypothesis.settings(max_examples=40, deadline=None, derandomize=True, database=None)
    @hypothesis.given(drawn.steps(), st.integers(0, 1000))
    def judge(text, seed):
        model = drawn.model_of(text)
        inputs = sample(model, seed, FORMATS[numerics], (3, 1, 24))
        found = snnref.judge_trace(model, {**inputs, **drawn.evaluated(text, inputs)}, numerics)
        assert not found.violations, f"{text}\n{found}"
        verdicts[found.verdict] += 1

    judge()
    assert verdicts["pass"] > verdicts["inconclusive"], verdicts
