"""A large spool is read a block at a time, and shown in memory near its own size."""

import os
import tracemalloc
from contextlib import contextmanager

import pytest

import rocnb
from rocnb.model import compact
from rocnb.model.schema import SCHEMA
from tests.recording import workloads


@contextmanager
def allocated_peak():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["training", "graph replays", "counters", "PC samples"])
def test_showing_takes_little_more_memory_than_the_spool(standin, name):
    spool_bytes, peak = workloads.shown(standin, name, 80 << 20, allocated_peak)
    assert spool_bytes / 4 < peak < 1.6 * spool_bytes


@pytest.mark.parametrize("name", ["training", "graph replays", "counters"])
def test_the_size_of_a_block_changes_no_row(standin, monkeypatch, name):
    workload = workloads.WORKLOADS[name]

    def dies():
        rocnb.setup(**dict.fromkeys(workload.options, True))
        step = workload.program()
        with rocnb.capture(**workload.options):
            step(), step()
            os._exit(0)

    assert standin.call(standin.command(dies), late_us=0).returncode == 0
    (folder,) = standin.folder.glob("tmpdir/rocnb-*/.rocnb-spool-*")
    whole = rocnb.recover(folder).tables
    monkeypatch.setattr(compact, "BLOCK_ROWS", 101)
    in_blocks = rocnb.recover(folder).tables
    assert whole.rows("dispatches") >= 1000
    assert [table for table in SCHEMA if not in_blocks.table(table).equals(whole.table(table))] == []
