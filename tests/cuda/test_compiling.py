"""The kernels compile for sm_90 without a GPU, into code of the intended kind."""

import re
import subprocess
import sys

import numpy as np
import pytest

from densa.engine.cuda import compiler, fused, stages
from densa.engine.cuda.intrinsics import THREADS

KERNELS = [fused.train, stages.run_stage]
SINGLE = np.dtype(np.float32)


@pytest.mark.parametrize("kernel", KERNELS)
def test_float32_kernels_keep_their_tiles_in_registers(kernel):
    ptx = compiler.ptx_of(kernel, SINGLE, (9, 0))
    assert ".target sm_90" in ptx
    cubin, account = compiler.assemble(ptx, (9, 0))
    assert cubin.startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes spill", account)) == {"0"}
    assert int(re.search(r"Used (\d+) registers", account)[1]) * THREADS <= 2**16
    assert ptx.count("fma.rn.ftz.f32") > 3 * ptx.count("fma.rn.f64")
    assert ".v4.f32" in ptx


def test_panels_are_read_from_shared_memory_and_nothing_that_changes_through_the_read_only_cache():
    ptx = compiler.ptx_of(fused.train, SINGLE, (9, 0))
    assert "ld.shared.v4.f32" in ptx
    # What is left is libdevice reading its tables of coefficients.
    assert set(re.findall(r"ld\.global\.nc\.(\S+)", ptx)) <= {"v2.f64", "u64"}


@pytest.mark.parametrize(("library", "n_compiled"), [("nvvm", 2), ("nvJitLink", 1)])
def test_another_toolkit_finds_nothing_in_the_cache(library, n_compiled, monkeypatch):
    def keys(changed):
        found = []
        monkeypatch.setattr(compiler, "_built", {})
        monkeypatch.setattr(compiler, "_stamp", lambda name: name == changed)
        monkeypatch.setattr(compiler, "cached", lambda key, *_: found.append(key) or f".entry k{hash(key)}".encode())
        compiler.build(fused.train, SINGLE, (9, 0))
        return set(found)

    assert len(keys(library) - keys(None)) == n_compiled


def test_loading_numba_cuda_leaves_numpy_as_it_was():
    code = """if True:
        import numpy as np
        from densa.engine.cuda import compiler
        before = vars(np).get("row_stack")
        compiler._load_numba_cuda()
        assert vars(np).get("row_stack") is before"""
    subprocess.run([sys.executable, "-c", code], check=True)
