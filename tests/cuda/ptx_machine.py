"""Runs translated PTX on the host, with threads and blocks in a random order, and checks what a GPU would let pass.

It reports an access outside an allocation or misaligned, a read of what was never written, a barrier that only some
threads reach, a deadlock, and a data race. Two accesses race unless they are both reads or both atomic, or one thread
made both, or a barrier, a release and an acquire, or the end of a launch lies between them. That is a property of the
program, not of the order that happened to run. For each word it remembers the last write and two reads.
"""

import ctypes

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic
from ptx_translation import (
    ACQUIRE,
    AT_BARRIER,
    AT_WARP,
    BLOCK,
    CLOCK,
    ENDED,
    N_BLOCKS,
    OFFERED,
    PARAMETERS,
    READ,
    RECEIVED,
    RELEASE,
    RESUME,
    SHARED,
    SOURCE_LANE,
    SPINNING,
    THREAD,
    VOTE,
    VOTED,
    WRITE,
    Translation,
    constant_tables,
)

MEMORY_BYTES, MOST_BLOCKS, GAP, WARP = 2**28, 256, 256, 32
# More words of the machine. Time passes in ticks: one for each stretch of a block between two barriers.
MEMORY, STATES, STAMPS, CLOCKS, STAMP, TICK, LAUNCHED, FAULT, FAULT_AT, N_WORDS = range(PARAMETERS + 8, PARAMETERS + 18)
UNALLOCATED, UNWRITTEN, WRITTEN = range(3)
FAULTS = (None, "out of bounds", "misaligned", "read before any write", "data race", "divergent barrier", "deadlock")
OUT_OF_BOUNDS, MISALIGNED, NEVER_WRITTEN, RACE, DIVERGENT, DEADLOCK = range(1, len(FAULTS))
# Rows of a block's clocks: the ticks of other blocks that it is after, those that it will be after its next barrier,
# and the address and tick of its own last release, with the warp that made the last acquire and need not wait.
KNOWN, ACQUIRED, RELEASED = range(3)


class KernelFault(AssertionError):
    pass


@intrinsic
def _pointer(typing, address):
    return types.voidptr(address), lambda context, builder, signature, values: builder.inttoptr(
        values[0], context.get_value_type(types.voidptr)
    )


@numba.njit(cache=True)
def _is_before(stamp, mine, launched, known):
    """A stamp is tick << 20 | block << 11 | thread << 1 | is_atomic."""
    tick, block = stamp >> 20, stamp >> 11 & 511
    if tick < launched or stamp >> 1 == mine >> 1:
        return True
    return tick < (mine >> 20 if block == mine >> 11 & 511 else known[block])


@numba.cfunc("int64(CPointer(int64), int64, int64, int64, int64)", cache=True)
def _check(machine, address, size, access, instruction):
    """Returns the address to use, which after a fault is a harmless one."""
    states = numba.carray(_pointer(machine[STATES]), MEMORY_BYTES // 4, np.uint8)
    stamps = numba.carray(_pointer(machine[STAMPS]), (MEMORY_BYTES // 4, 3), np.int64)
    clocks = numba.carray(_pointer(machine[CLOCKS]), (MOST_BLOCKS, 3, MOST_BLOCKS), np.int64)
    offset, block, launched = address - machine[MEMORY], machine[BLOCK], machine[LAUNCHED]
    mine = machine[STAMP] | (access > WRITE)
    known = clocks[block, ACQUIRED if clocks[block, RELEASED, 2] == mine >> 6 else KNOWN]
    fault = OUT_OF_BOUNDS if not 0 <= offset <= MEMORY_BYTES - size else MISALIGNED if address & (size - 1) else 0
    for word in range(offset >> 2, (offset + size + 3) >> 2 if not fault else offset >> 2):
        writer, reader, other_reader = stamps[word, 0], stamps[word, 1], stamps[word, 2]
        if states[word] == UNALLOCATED or (states[word] == UNWRITTEN and access != WRITE):
            fault = NEVER_WRITTEN if states[word] else OUT_OF_BOUNDS
        elif not (writer & mine & 1 or _is_before(writer, mine, launched, known)):
            fault = RACE
        elif access == READ:
            # The second reader kept is from another block if possible, as those are the last to be ordered.
            is_foreign = (other_reader ^ mine) >> 11 & 511 and not _is_before(other_reader, mine, launched, known)
            if not is_foreign and not _is_before(reader, mine, launched, known):
                stamps[word, 2] = reader
            stamps[word, 1] = mine
        elif access != ACQUIRE:
            if not (_is_before(reader, mine, launched, known) and _is_before(other_reader, mine, launched, known)):
                fault = RACE
            stamps[word, 0], states[word] = mine, WRITTEN
    if access == RELEASE:
        clocks[block, RELEASED, 0], clocks[block, RELEASED, 1] = address, mine >> 20
    for other in range(machine[N_BLOCKS] if access == ACQUIRE else 0):
        if clocks[other, RELEASED, 0] == address:
            clocks[block, ACQUIRED, other], clocks[block, RELEASED, 2] = clocks[other, RELEASED, 1], mine >> 6
    if fault and not machine[FAULT]:
        machine[FAULT], machine[FAULT_AT] = fault, instruction
    return machine[MEMORY] if fault else address


@numba.njit(cache=True)
def _exchange(registers, statuses):
    """If all of a warp waits at one instruction, give each thread the word that it asks for, and let them go on."""
    for lane in range(len(statuses)):
        if statuses[lane] != AT_WARP or registers[lane, RESUME] != registers[0, RESUME]:
            return
    for lane in range(len(statuses)):
        registers[lane, RECEIVED], statuses[lane] = registers[registers[lane, SOURCE_LANE] % WARP, OFFERED], SPINNING


@numba.njit(nogil=True)
def _run_blocks(step, machine, registers, shared, clocks, tick_nanoseconds, seed):
    """Run a block for each row of `registers`, all at once."""
    n_blocks, n_threads, _ = registers.shape
    statuses, ticks = np.full((n_blocks, n_threads), SPINNING), np.zeros(n_blocks, np.int64)
    n_left, n_idle = n_blocks, 0
    while n_left and not machine[FAULT]:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        own = (seed >> 16) % n_blocks
        if statuses[own, 0] == ENDED:
            continue
        if not ticks[own]:
            machine[TICK] += 1
            ticks[own] = machine[TICK]
        machine[BLOCK] = own
        machine[SHARED], machine[CLOCK] = shared[own], machine[TICK] * tick_nanoseconds
        for i in range(n_threads):
            thread = i ^ (seed >> 8) % n_threads
            if statuses[own, thread] == SPINNING and not machine[FAULT]:
                machine[STAMP] = ticks[own] << 20 | own << 11 | thread << 1
                machine[VOTED] = registers[own, thread, VOTE]
                statuses[own, thread] = step(registers[own, thread].ctypes.data, machine.ctypes.data)
        for start in range(0, n_threads, WARP):
            _exchange(registers[own, start : start + WARP], statuses[own, start : start + WARP])
        n_spinning = n_astray = vote = 0
        for thread in range(n_threads):
            n_spinning += statuses[own, thread] == SPINNING
            n_astray += statuses[own, thread] != ENDED and (
                statuses[own, thread] != AT_BARRIER or registers[own, thread, RESUME] != registers[own, 0, RESUME]
            )
            n_astray += (statuses[own, thread] == ENDED) != (statuses[own, 0] == ENDED)
            vote |= registers[own, thread, VOTE]
        n_idle = n_idle + 1 if n_spinning else 0
        if not machine[FAULT] and (n_idle > 1000 * n_blocks or (n_astray and not n_spinning)):
            machine[FAULT], machine[FAULT_AT] = DEADLOCK if n_spinning else DIVERGENT, registers[own, 0, RESUME] - 1
        elif not n_spinning and statuses[own, 0] == ENDED:
            n_left -= 1
        elif not n_spinning:
            ticks[own] = 0
            for thread in range(n_threads):
                statuses[own, thread], registers[own, thread, VOTE] = SPINNING, vote
            for other in range(MOST_BLOCKS):
                clocks[own, KNOWN, other] = clocks[own, ACQUIRED, other]


class Machine:
    def __init__(self):
        memory = np.zeros(MEMORY_BYTES + GAP, np.uint8)
        self.memory = memory[-memory.ctypes.data % GAP :][:MEMORY_BYTES]
        self.start, self.allocations, self.tick_nanoseconds = self.memory.ctypes.data, {}, 20_000
        self._states, self._stamps = np.zeros(MEMORY_BYTES // 4, np.uint8), np.zeros((MEMORY_BYTES // 4, 3), np.int64)
        self._clocks, self._words = np.zeros((MOST_BLOCKS, 3, MOST_BLOCKS), np.int64), np.zeros(N_WORDS, np.int64)
        arrays = (self.memory, self._states, self._stamps, self._clocks)
        self._words[MEMORY : CLOCKS + 1] = [array.ctypes.data for array in arrays]
        self._rng = np.random.default_rng(0)

    def _states_of(self, address, n_bytes):
        return self._states[(address - self.start) // 4 : (address - self.start + n_bytes + 3) // 4]

    def allocate(self, n_bytes):
        """The first free place, with a gap on either side, or None."""
        address = self.start + GAP
        for other, size in sorted(self.allocations.items()):
            if address + n_bytes + GAP <= other:
                break
            address = other + (size + 2 * GAP - 1) // GAP * GAP
        if address + n_bytes > self.start + MEMORY_BYTES:
            return None
        self.allocations[address], self._states_of(address, n_bytes)[:] = n_bytes, UNWRITTEN
        return address

    def free(self, address):
        self._states_of(address, self.allocations.pop(address))[:] = UNALLOCATED

    def view(self, address, n_bytes, *, writing=False):
        """Bytes of one allocation, for the host."""
        if not any(0 <= address - start <= size - n_bytes for start, size in self.allocations.items()):
            raise KernelFault("a copy is out of bounds")
        if writing:
            self._states_of(address, n_bytes)[:] = WRITTEN
        return self.memory[address - self.start :][:n_bytes]

    def load(self, ptx):
        tables = {}
        for name, content in constant_tables(ptx).items():
            tables[name] = self.allocate(len(content))
            self.view(tables[name], len(content), writing=True)[:] = np.frombuffer(content, np.uint8)
        return Translation(ptx, tables, _check.address)

    def launch(self, kernel, n_blocks, n_threads, shared_bytes, parameters):
        words = self._words
        words[PARAMETERS : PARAMETERS + len(parameters)] = parameters
        words[N_BLOCKS], words[LAUNCHED], words[FAULT], self._clocks[:] = n_blocks, words[TICK] + 1, 0, 0
        step = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(kernel.address)
        shared = np.array([self.allocate(shared_bytes) for _ in range(n_blocks)])
        registers = np.zeros((n_blocks, n_threads, kernel.n_slots), np.int64)
        registers[:, :, THREAD] = range(n_threads)
        _run_blocks(step, words, registers, shared, self._clocks, self.tick_nanoseconds, self._rng.integers(2**31))
        for address in shared.tolist():
            self.free(address)
        if words[FAULT]:
            _, name, operands = kernel.program[words[FAULT_AT]]
            raise KernelFault(f"{FAULTS[words[FAULT]]} at {'.'.join(name)} {', '.join(operands)}")
