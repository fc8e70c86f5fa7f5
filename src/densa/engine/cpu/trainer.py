"""A training job on the CPU."""

import numpy as np

from densa.engine.control import Control
from densa.engine.cpu.job import TRAIN
from densa.engine.cpu.machine import Machine, way_to_read
from densa.engine.cpu.plan import plan_for
from densa.engine.cpu.shuffling import SCRATCH_WORDS
from densa.engine.cpu.threads import count_threads
from densa.engine.history import Log
from densa.engine.network import Array, Examples, Network, Settings
from densa.engine.updates import MOMENTS, N_MOMENTS


class Trainer(Machine):
    """Holds the flat vectors named in `vectors`, and trains them in slices of time.

    `order` is the current permutation of the rows, and `twister` the generator that shuffles it, or None.
    """

    def __init__(
        self,
        network: Network,
        settings: Settings,
        control: Control,
        training: Examples,
        validation: Examples | None,
        twister: Array | None,
    ) -> None:
        X, n_rows = training.X, len(training)
        is_full_batch, is_lazy = settings.batch_size >= n_rows, settings.solver == "lazy_adam" and X.is_sparse
        purpose = "train lazily" if is_lazy else "train on one batch" if is_full_batch else "train"
        reads = way_to_read(X, network.widths[1])
        plan = plan_for(network.widths, X.dtype.itemsize, settings.batch_size, reads, purpose)
        n_threads = count_threads(settings.n_jobs, plan.step_cycles, plan.step_cycles * control.last_step)
        super().__init__(network, plan, X.dtype, control, n_threads)
        job = self.job
        self.vectors = ["parameters", *MOMENTS[: N_MOMENTS[control.rule]]]
        if control.monitor:
            self.vectors.append("best_parameters")
        # A rule is handed both moments, and touches only those that it has.
        job.first_moments = job.second_moments = job.parameters
        self.allocate([(job, field, X.dtype.itemsize * plan.n_parameters) for field in self.vectors[1:]])
        self.attach("training", X, training)
        if validation is not None:
            self.attach("validation", validation.X, validation)
        job.inputs_kept = is_full_batch and not plan.n_shards and (validation is None or X.is_sparse)
        self.twister, self.order = twister, np.arange(0 if twister is None else n_rows, dtype=np.int64)
        if twister is not None:
            self.allocate([(job, "shuffle_scratch", 8 * SCRATCH_WORDS)])
            self.point(job, "twister", twister)
            self.point(job, "shuffled_order", self.order)
            job.order = None if is_full_batch else job.shuffled_order
        if X.is_sparse:
            self._set_up_sparse(training, settings.batch_size)

    def _set_up_sparse(self, training: Examples, batch_size: int) -> None:
        job, X = self.job, training.X
        lengths = np.diff(X.data.indptr) if X.index is None else np.diff(X.data.indptr)[X.index]
        most_entries, n_columns = int(np.partition(lengths, -batch_size)[-batch_size:].sum()), X.shape[1]
        self.allocate(
            [(job, field, 8 * (n_columns + 1)) for field in ("column_counts", "column_starts", "column_list")]
            + [(job, "column_rows", 4 * most_entries), (job, "column_values", self.dtype.itemsize * most_entries)]
        )
        self.view(job.column_list, n_columns, np.int64)[:] = np.arange(n_columns)

    def train(self, log: Log, pause_epoch: int, seconds: float) -> None:
        """Train for about `seconds`, and not into `pause_epoch`."""
        job = self.job
        self.point(job, "epoch_log", log.epochs)
        self.point(job, "step_log", log.steps)
        job.log_stride, job.thinning = log.epochs.shape[1], log.thinning
        job.pause_epoch, job.pause_step = min(pause_epoch, len(log.epochs) - 1), log.step_capacity
        self.advance(TRAIN, seconds)
