"""Eager against compiled code, by operator, module and line."""

import pytest

import rocnb
from rocnb.analysis.compare.by_model import FUSED
from tests.analysis.layers.model import ATEN_KERNEL, Model, bf16
from tests.analysis.program import US


def run(compiled, steps=10):
    model = Model()
    cell = ["for _ in range(10):", "    y = fast(x)" if compiled else "    y = net(x)", "    loss(y)"]
    file = "In[2]" if compiled else "In[1]"
    model.rows["sources"] = [
        {"process": 1, "file": file, "line": n, "source": s} for n, s in enumerate(cell, 1)
    ]
    for step in range(steps):
        with model.range(f"step {step}"):
            model.line = 2
            with model.range("Net", "compiled" if compiled else "module", path="Net#0"):
                if compiled:
                    model.gemm(64, 64, 64, ns=500 * US)
                    model.operator(
                        "triton_poi_fused_add_mul_0",
                        bf16(8),
                        ns=100 * US,
                        kernel="triton_poi_fused_add_mul_0",
                    )
                else:
                    with model.module("Linear", "Net#0.fc"):
                        model.gemm(64, 64, 64, ns=500 * US)
                    for name in ("aten::add", "aten::mul", "aten::mul"):
                        model.operator(name, bf16(8), bf16(8), ns=100 * US, kernel=ATEN_KERNEL)
            model.line = 3
            model.operator("aten::sum", bf16(8), ns=50 * US, kernel="reduce_kernel")
            model.sync()
    for row in model.rows["dispatches"]:
        row["file"] = file
    return model.profile(cell_file=file)


def said(table):
    name = table.columns[0]
    return {
        row[name]: (row["verdict"], row["before_ns"] // US, row["after_ns"] // US)
        for _, row in table.iterrows()
    }


@pytest.mark.parametrize(("steps", "times"), [(10, 10), (20, 1)])
def test_compiled_code_is_set_against_the_operators_that_it_fused(steps, times):
    comparison = rocnb.compare(run(False), run(True, steps))

    def row(verdict, before, after):
        return verdict, before * times, after * times

    unchanged = row("within noise", 50, 50)
    assert said(comparison.operators()) == {
        FUSED: row("faster", 350, 150),
        "aten::mm": row("within noise", 500, 500),
    }
    assert said(comparison.modules()) == {"Net": row("faster", 800, 600), "(outside any module)": unchanged}
    assert said(comparison.lines()) == {"y = fast(x)": row("faster", 800, 600), "loss(y)": unchanged}


def test_a_profile_equals_itself():
    comparison = rocnb.compare(run(False), run(False))
    assert set(comparison.modules()["module"]) == {"Net", "fc", "(outside any module)"}
    for table in (comparison.operators(), comparison.modules(), comparison.lines()):
        assert set(table["verdict"]) == {"within noise"} and not table["total_change_ns"].any()


def test_without_operators_there_is_nothing_to_compare():
    model = Model()
    model.launch(US)
    comparison = rocnb.compare(model.profile(), run(False))
    assert comparison.operators().empty and comparison.modules().empty


def test_operators_that_only_one_side_recorded_are_not_new_ranges():
    with_ops = run(False)
    ranges = with_ops.ranges
    without = rocnb.Profile(with_ops.tables.replace(ranges=ranges[ranges["kind"] == "user"]))
    assert rocnb.compare(without, with_ops).ranges()["range"].tolist() == ["step"]
    assert "aten::mul" in rocnb.compare(with_ops, with_ops).ranges()["range"].tolist()


@pytest.mark.parametrize("steps", [7, 32])
def test_a_mix_of_sizes_that_every_step_repeats_is_not_noise(steps):
    def mixed(largest_us):
        model = Model()
        for step in range(steps):
            with model.range(f"step {step}"):
                for us in (largest_us, 10, 10, 10, 10):
                    model.gemm(64, 64, 64, ns=us * US)
                model.sync()
        return model.profile()

    assert rocnb.compare(mixed(5000), mixed(5300)).operators()["verdict"].tolist() == ["slower"]
