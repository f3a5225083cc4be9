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
from tests.synthetic import synthetic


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
    tables = [profile.kernels(), profile.lines(), profile.findings(), profile.breakdown("step")]
    if profile.tables.rows("counters"):
        tables.append(profile.metrics())
    if profile.tables.rows("samples"):
        tables.append(profile.hotspots())
    return profile.to_dict(), profile.timeline()._repr_html_(), [table.to_csv() for table in tables]


@pytest.mark.parametrize("name", ["synthetic", "tour", "counted", "sampled", "job"])
def test_the_size_of_a_block_changes_no_answer(name, monkeypatch):
    def profile():
        return rocnb.Profile(synthetic(1500).settled()) if name == "synthetic" else demo.recording(name)

    whole = answers(profile())
    monkeypatch.setattr(compact, "BLOCK_ROWS", 7)
    assert answers(profile()) == whole
