"""Compact columns and work in blocks change how much memory an answer takes, and never the answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rocnb
from rocnb import demo
from rocnb.model import compact
from rocnb.model.compact import CompactColumn, narrowed
from tests.analysis.layers.model import Model, bf16
from tests.synthetic import KERNELS_PER_STEP, synthetic


def columns_of(dtype):
    if dtype == "boolean":
        values = st.booleans()
    else:
        limits = np.iinfo(dtype.lower())
        values = st.sampled_from([limits.min, limits.max, limits.max - 255, 0, 255, 256])
    return st.lists(st.none() | values, min_size=1).map(lambda drawn: pd.array(drawn, dtype))


@given(st.sampled_from(["Int32", "Int64", "UInt64", "boolean"]).flatmap(columns_of))
def test_a_column_comes_back_as_it_was(column):
    kept, rows = CompactColumn(column), np.arange(len(column))[::-2]
    assert kept[:].equals(column) and kept[rows].equals(column[rows])


@pytest.mark.parametrize("largest", [0, 63, 64, 127, 128, 2**14, 2**15, 2**30, 2**31])
def test_two_narrowed_numbers_can_be_added(largest):
    numbers = narrowed(np.array([-1, largest]))
    assert (numbers + numbers + 1).tolist() == [-1, 2 * largest + 1]


def answers(profile):
    tables = [profile.kernels(), profile.lines(), profile.findings(), profile.operators()]
    tables += map(profile.breakdown, ["step", "range"])
    if profile.tables.rows("counters"):
        tables.append(profile.metrics())
    if profile.tables.rows("samples"):
        tables.append(profile.hotspots())
    return profile.to_dict(), profile.timeline()._repr_html_(), [table.to_csv() for table in tables]


@pytest.mark.parametrize("name", ["synthetic", "tour", "counted", "sampled", "job"])
def test_the_size_of_a_block_changes_no_answer(name, monkeypatch):
    def profile():
        tables = synthetic(1500) if name == "synthetic" else demo.recording(name).tables
        return rocnb.Profile(tables.settled())

    whole = answers(profile())
    monkeypatch.setattr(compact, "BLOCK_ROWS", 7)
    assert answers(profile()) == whole


def labelled(count):
    """That many operators, each in a module of its own."""
    model = Model()
    for number in range(count):
        with model.module(f"Layer{number}", f"Net#0.layer{number}"):
            model.operator(f"aten::op{number}", bf16(8), ns=1000 + number)
        with model.range(f"label {chr(0x100 + number)}"):
            model.launch(1000)
    return model.profile()


@pytest.mark.parametrize(
    "profile",
    [
        pytest.param(lambda: labelled(20), id="60 labels"),
        pytest.param(lambda: rocnb.Profile(synthetic(60, kernels=60)), id="60 kernels"),
        pytest.param(lambda: rocnb.Profile(synthetic(60 * KERNELS_PER_STEP)), id="60 steps"),
    ],
)
def test_numbers_that_nearly_fill_their_type_give_the_answers_of_wide_ones(profile, monkeypatch):
    narrow = answers(profile())
    monkeypatch.setattr(compact, "SUMMANDS", 1 << 32)
    assert answers(profile()) == narrow
