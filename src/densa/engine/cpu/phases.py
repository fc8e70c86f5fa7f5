"""A step is two phases, rows and then parameters, each cut into one share per thread.

No sum crosses from one share to another except through a slot of its own, so the number of threads never changes a bit.
"""

from densa.engine.cpu.batches import fetch_next_batch, gather, locate_rows, sort_by_column
from densa.engine.cpu.compiler import kernel
from densa.engine.cpu.gradients import block_gradient, update_block
from densa.engine.cpu.job import CSR, LEARN, UPDATE, Job
from densa.engine.cpu.passes import backward, forward
from densa.engine.cpu.scoring import score
from densa.engine.cpu.vectors import lanes_of, load, store
from densa.engine.pointers import present


@kernel
def _write_predictions(job: Job, first: int, slot: int, n_rows: int) -> None:
    layer = job.layers[job.n_layers - 1]
    width, lanes = layer.width, lanes_of(layer.deltas)
    for row in range(n_rows):
        values, line = layer.deltas + (slot + row) * layer.stride, job.predictions + (first + row) * width
        for j in range(0, width, lanes):
            # Masked stores are slow, so a vector spills into the next rows' places wherever this panel has them.
            if row * width + j + lanes <= n_rows * width:
                store(line + j, load(values + j))
            else:
                store(line + j, load(values + j), width - j)


@kernel
def _pass_rows(job: Job, start: int, stop: int, shard: int, thread: int) -> None:
    """Take rows `start` to `stop` of the round through the network, a panel at a time."""
    scratch, first_layer, learning = job.scratch[thread], job.layers[0], job.phase == LEARN
    source, order = (job.training, job.order) if learning else (job.validation, job.no_order)
    kept, row = learning and not job.n_shards, start
    while row < stop:
        n_rows = stop - row if stop - row < job.panel_rows else job.panel_rows
        batch_row, first = job.batch.n_rows + row, job.first_position + row
        slot = batch_row if kept else thread * job.thread_rows
        if first_layer.reads == CSR:
            locate_rows(source, order, first, n_rows, scratch)
        elif job.inputs_kept < 2:
            inputs = first_layer.inputs + slot * first_layer.input_stride
            gather(job, source, order, first, n_rows, inputs, scratch.starts)
        forward(job, source, slot, n_rows, batch_row if learning else -1, scratch)
        score(job, source, order, first, slot, n_rows, scratch.reals, job.group_sums + row // lanes_of(job.zeros) * 3)
        if learning:
            backward(job, slot, n_rows)
        elif present(job.predictions):
            _write_predictions(job, first, slot, n_rows)
        if learning and job.n_shards:
            gradients, adding = job.shard_gradients + shard * job.n_parameters, row > start or job.batch.n_rows > 0
            for number in range(job.n_blocks):
                block_gradient(
                    job, job.blocks[number], slot, n_rows, gradients + job.blocks[number].at, adding, scratch
                )
        row += n_rows


@kernel
def rows_per_part(job: Job, n_parts: int) -> int:
    """The round's rows cut into at most `n_parts` parts of whole vectors."""
    unit = n_parts * lanes_of(job.zeros)
    return (job.n_round_rows + unit - 1) // unit * lanes_of(job.zeros)  # type: ignore[no-any-return]


@kernel
def do_share(job: Job, share: int, thread: int) -> None:
    """Do one share of the current phase, in the memory of `thread`."""
    n_shares = job.n_shares
    if job.phase == UPDATE:
        fetched = share / n_shares
        for number in range(job.n_blocks):
            middle = job.blocks[number].middle
            if int(middle * n_shares) == share:
                fetch_next_batch(job, fetched, middle)
                fetched = middle
                update_block(job, number, job.scratch[thread])
        return
    learning = job.phase == LEARN
    n_parts = job.n_shards if learning and job.n_shards else n_shares
    size = rows_per_part(job, n_parts)
    for part in range(share * n_parts // n_shares, (share + 1) * n_parts // n_shares):
        stop = (part + 1) * size
        _pass_rows(job, part * size, stop if stop < job.n_round_rows else job.n_round_rows, part, thread)
    if learning and share == 0 and job.layers.reads == CSR and job.batch.n_rows == 0 and job.inputs_kept < 2:
        sort_by_column(job, job.first_position, job.n_batch_rows)
