"""The emulator's checks can fail: each catches a small kernel with that fault, and passes the kernel without it."""

import pytest
from ptx_machine import KernelFault, Machine

WRITE_OWN, READ_OTHER = "st.u64 [%rd4], %rd2;", "ld.u64 %rd6, [%rd5];"
SYNC, SIGNAL = "bar.sync 0;", "red.release.gpu.add.u64 [%rd1+512], 1;"
WAIT = "$wait: ld.acquire.gpu.u64 %rd7, [%rd1+512]; setp.lt.s64 %p1, %rd7, 8; @%p1 bra $wait;"
ONLY_FIRST = "setp.ne.s64 %p2, %rd2, 0; @%p2 bra $past; bar.sync 0; $past:"


@pytest.fixture(scope="module")
def machine():
    return Machine()


def launch(machine, body, *, partner):
    """Two blocks of four threads. Each has a word at %rd4, and that of number own ^ `partner` at %rd5."""
    ptx = f""".entry test(.param .u64 test_param_0)\n{{
        ld.param.u64 %rd1, [test_param_0];
        mov.u64 %rd2, %tid.x; mad.lo.s64 %rd2, %ctaid.x, 4, %rd2; xor.b64 %rd3, %rd2, {partner};
        mad.lo.s64 %rd4, %rd2, 8, %rd1; mad.lo.s64 %rd5, %rd3, 8, %rd1;
        {" ".join(body)} ret;\n}}\n"""
    address = machine.allocate(520)
    machine.view(address + 512, 8, writing=True)[:] = 0
    machine.view(address, 64, writing=True)[:] = 0
    machine.launch(machine.load(ptx), 2, 4, 16, [address])


@pytest.mark.parametrize(
    ("body", "partner"),
    [([WRITE_OWN, SYNC, READ_OTHER], 1), ([WRITE_OWN, SYNC, SIGNAL, WAIT, SYNC, READ_OTHER], 4), ([READ_OTHER], 4)],
)
def test_sound_kernels_pass(machine, body, partner):
    launch(machine, body, partner=partner)


@pytest.mark.parametrize(
    ("body", "partner", "fault"),
    [
        ([WRITE_OWN, READ_OTHER], 1, "data race"),
        ([READ_OTHER, WRITE_OWN], 1, "data race"),
        ([WRITE_OWN, SYNC, READ_OTHER], 4, "data race"),
        ([SIGNAL, WAIT, WRITE_OWN, SYNC, READ_OTHER], 4, "data race"),
        ([WRITE_OWN, SYNC, SIGNAL, WAIT, SYNC, READ_OTHER, SYNC, WRITE_OWN], 4, "data race"),
        ([READ_OTHER], 64, "out of bounds"),
        ([READ_OTHER], 8, "read before any write"),
        (["ld.shared.u64 %rd6, [shared_memory+16];"], 0, "out of bounds"),
        (["ld.v2.u64 {%rd6, %rd7}, [%rd1+8];"], 0, "misaligned"),
        ([ONLY_FIRST, SYNC], 0, "divergent barrier"),
        ([ONLY_FIRST.replace("bar.sync 0", "bar.warp.sync -1"), SYNC], 0, "divergent barrier"),
        ([WAIT], 0, "deadlock"),
    ],
)
def test_faults_are_caught(machine, body, partner, fault):
    with pytest.raises(KernelFault, match=fault):
        launch(machine, body, partner=partner)
