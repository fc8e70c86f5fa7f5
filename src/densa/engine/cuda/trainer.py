"""One network's training on the card, behind the interface of the CPU's `Trainer`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from densa._util.types import Array
from densa.engine.cuda import fused, stages
from densa.engine.cuda.job import LAYERS_AT, SOURCES_AT, Job, Layer, Source
from densa.engine.cuda.launcher import the_launcher
from densa.engine.cuda.memory import Arena, Data, data_bytes, identity
from densa.engine.cuda.plan import Plan, pad, plan_for
from densa.engine.cuda.slices import Slice
from densa.engine.cuda.wide import Wide
from densa.engine.history import Log
from densa.engine.maths.activations import ACTIVATIONS
from densa.engine.maths.control import Control
from densa.engine.maths.optimisers import MOMENTS
from densa.engine.maths.totals import RunningTotals
from densa.engine.network import Examples, Network, TrainingSettings, Weights
from densa.errors import DeviceMemoryError, InputError

MOST_ITEMS = 2**31 - 1  # rows, parameters, or numbers in a batch's records: kernels divide such counts in 32 bits
_OWN_ARRAYS = ("index", "scale", "shift", "targets", "weights", "miss_weights")
_SHARED_ARRAYS = ("reals", "bytes", "row_starts", "columns", "values")


class Trainer:
    """The network is on the card only inside `team`. Before and after, its state is in arrays on the host."""

    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        control: Control,
        training: Examples,
        validation: Examples | None,
        rng_state: Array | None,
    ) -> None:
        self._launcher = the_launcher()
        self._card, X = self._launcher.card, training.X
        self.control, self.dtype, self.epoch = control, X.dtype, RunningTotals()
        entries = X.data.nnz // X.data.shape[0] + 1 if X.is_sparse else None
        self.plan = plan_for(network.widths, X.dtype.itemsize, settings.batch_size, entries, self._card.shared_bytes)
        self._examples = [training] if validation is None else [training, validation]
        _check_size(self.plan, network, max(examples.X.data.shape[0] for examples in self._examples))
        self.vectors = [
            "parameters",
            *MOMENTS[: settings.optimiser.n_moments],
            *["best_parameters"] * bool(control.monitor),
        ]
        self._flat = np.zeros((len(self.vectors), self.plan.n_parameters), X.dtype)
        self._rng_state, self._order = rng_state, np.arange(0 if rng_state is None else len(training), dtype=np.int32)
        self.header = np.zeros(self.plan.header_bytes, np.uint8)
        self.job = self._describe(network, settings)
        self._sources = (Source * 2).from_buffer(self.header.data, SOURCES_AT)
        self._arena = Arena(self._arrays(network), self._blanks())
        self._held: ExitStack | None = None
        if self._launcher.is_empty:
            self._launcher.call(self._check_room)
        self._card.compile(stages.run_stage if self.plan.is_wide else fused.train, X.dtype)

    @staticmethod
    def make_ready(dtype: np.dtype[Any]) -> None:
        for kernel in (fused.train, stages.run_stage):
            the_launcher().card.compile(kernel, dtype)

    def _describe(self, network: Network, settings: TrainingSettings) -> Job:
        """Write the parts of the header that hold no address."""
        plan, job, numbers = self.plan, Job.from_buffer(self.header.data), list(ACTIVATIONS)
        job.loss, job.epsilon = network.loss.number, float(np.finfo(self.dtype).eps)
        job.loss_scale = network.loss.scale(network.widths[-1])
        job.n_layers, job.n_parameters, job.n_moments = (
            len(plan.layers),
            plan.n_parameters,
            settings.optimiser.n_moments,
        )
        job.is_sparse, job.lazy = plan.is_sparse, plan.is_sparse and settings.optimiser.is_lazy
        job.batch_size, job.panel_rows, job.line_at = plan.batch_size, pad(plan.batch_size), plan.line_at
        job.record_size, job.record_stride = plan.record_size, plan.record_stride
        layers = (Layer * len(plan.layers)).from_buffer(self.header.data, LAYERS_AT)
        for number, layer in enumerate(plan.layers):
            layers[number] = layer
            layers[number].activation = numbers.index(network.activation)
        layers[-1].activation = numbers.index(network.output_activation)
        return job

    def _arrays(self, network: Network) -> dict[str, Array]:
        """What is uploaded for this network alone. A source's arrays are named by its number and their field."""
        arrays = {"vectors": self._flat}
        if self._rng_state is not None:
            arrays |= {"rng_state": self._rng_state, "shuffled_order": self._order}
        for number, (source, examples) in enumerate(zip(self._sources, self._examples, strict=False)):
            X, source.n_rows = examples.X, len(examples)
            source.best_score, miss_weights = examples.score_terms(network)
            own = {"index": X.index, "targets": examples.targets, "weights": examples.weights}
            own["miss_weights"] = miss_weights
            if X.scale is not None or X.shift is not None:
                for field, value, neutral in (("scale", X.scale, 1.0), ("shift", X.shift, 0.0)):
                    own[field] = padded = np.full(self.plan.layers[0].depth, neutral)
                    padded[: X.shape[1]] = neutral if value is None else value
            for field, array in own.items():
                if array is not None:
                    arrays[f"{number}{field}"] = np.ascontiguousarray(array, np.int32 if field == "index" else X.dtype)
        return arrays

    def _blanks(self) -> dict[str, int]:
        plan, first, real = self.plan, self.plan.layers[0], self.dtype.itemsize
        n_sums = 2 * len(plan.layers) * self._card.n_processors if plan.is_wide else 8 * plan.most_blocks
        blanks = {"kept": real * pad(plan.batch_size) * plan.record_stride, "team_sums": 8 * n_sums}
        if plan.is_wide:
            blanks |= {"gradients": real * plan.n_parameters, "slice": Slice.MOST_BYTES + 2 * plan.header_bytes}
        if plan.is_sparse:
            blanks |= {"column_sums": 8 * first.depth * first.stride, "n_listed": 4}
            blanks |= {"column_flags": 4 * first.depth, "column_list": 4 * first.depth}
        return blanks

    def _n_bytes(self) -> int:
        wanted = {identity(examples.X): data_bytes(examples.X) for examples in self._examples}
        return self._arena.n_bytes + sum(size for key, size in wanted.items() if key not in self._launcher.data)

    def _too_little_memory(self) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"The data and the network need {self._n_bytes() / 2**20:,.1f} MiB on the GPU, but the {self._card.name} "
            f"has {self._card.free_bytes() / 2**20:,.1f} MiB free. Use fewer rows, a smaller batch or network, or "
            "device='cpu'."
        )

    # On the launcher's thread.

    def _check_room(self) -> None:
        """Refuse early what even an empty card can't hold. Another fit may have come since the caller looked."""
        if self._launcher.is_empty and self._n_bytes() > self._card.free_bytes():
            raise self._too_little_memory()

    def enter(self) -> None:
        """Allocate and upload, and write the header's addresses."""
        try:
            with ExitStack() as held:
                shared = [held.enter_context(self._sharing(examples)) for examples in self._examples]
                self._arena.start = self._card.allocate(self._arena.n_bytes)
                held.callback(self._card.free, self._arena.start)
                self._arena.fill(self._card)
                self._write_addresses(shared)
                if self.plan.is_wide:
                    place = (self._arena.address("slice") or 0, len(self._examples[0]))
                    self.wide = Wide(self._card, self.plan, self.dtype, self.job, *place)
                    held.callback(self.wide.close)
                self._held = held.pop_all()
        except DeviceMemoryError:
            raise self._too_little_memory() from None

    @contextmanager
    def _sharing(self, examples: Examples) -> Iterator[Data]:
        """The rows' data on the card, where it stays for as long as any network uses it."""
        key, resident = identity(examples.X), self._launcher.data
        data = resident.get(key) or Data.of(examples.X)
        if not data.n_users:
            data.arena.start = self._card.allocate(data.arena.n_bytes)
        resident[key], data.n_users = data, data.n_users + 1
        try:
            if data.n_users == 1:
                data.fill(self._card)
            yield data
        finally:
            data.n_users -= 1
            if not data.n_users:
                self._card.free(resident.pop(key).arena.start)

    def _write_addresses(self, shared: list[Data]) -> None:
        job, arena, X = self.job, self._arena, self._examples[0].X
        for field, kind in Job._kinds_.items():
            if isinstance(kind, str):
                setattr(job, field, arena.address(field))
        job.order = job.shuffled_order if self.plan.batch_size < len(X) else None
        if self.control.monitor:
            job.best_parameters = job.vectors + self._flat[:-1].nbytes
        job.largest_input = max(1.0, shared[0].largest_entry * (1 if X.scale is None else np.abs(X.scale).max()))
        for number, (source, data) in enumerate(zip(self._sources, shared, strict=False)):
            for field in _OWN_ARRAYS:
                setattr(source, field, arena.address(f"{number}{field}"))
            for field in _SHARED_ARRAYS:
                setattr(source, field, data.arena.address(field))

    def leave(self) -> None:
        """Download the state, and free what this network held."""
        held, self._held = self._held, None
        with held or ExitStack():
            self._card.download(self._flat, self.job.vectors)
            if self._rng_state is not None:
                self._card.download(self._rng_state, self.job.rng_state)
                self._card.download(self._order, self.job.shuffled_order)

    # For `Training`.

    @contextmanager
    def team(self) -> Iterator[None]:
        try:
            self._launcher.admit(self)
            yield
        finally:
            self._launcher.dismiss(self)

    def train(self, log: Log, pause_epoch: int, seconds: float) -> None:
        """Train for about `seconds`, and not into `pause_epoch`."""
        self._launcher.train(Slice(self, log, pause_epoch, seconds))

    def _fetched(self, array: Any, address: int) -> Any:
        def fetch() -> None:
            if self._held:
                self._card.download(array, address)

        if self._held and array is not None and array.size:
            self._launcher.call(fetch)
        return array

    @property
    def rng_state(self) -> Array | None:
        return self._fetched(self._rng_state, self.job.rng_state)  # type: ignore[no-any-return]

    @property
    def order(self) -> Array:
        return self._fetched(self._order, self.job.shuffled_order)  # type: ignore[no-any-return]

    def read(self, field: str, *, copy: bool = True) -> Weights:
        number = self.vectors.index(field)
        flat = self._fetched(self._flat[number], (self.job.vectors or 0) + self._flat[:number].nbytes)
        return Weights(*([part.copy() if copy else part for part in parts] for parts in self.plan.unflatten(flat)))

    def write(self, field: str, weights: Weights) -> None:
        """Only outside `team`."""
        coefs, intercepts = self.plan.unflatten(self._flat[self.vectors.index(field)])
        for target, part in zip(coefs + intercepts, weights.coefs + weights.intercepts, strict=True):
            target[...] = part


def _check_size(plan: Plan, network: Network, n_rows: int) -> None:
    if plan.is_wide and plan.is_sparse:
        raise InputError(
            f"device='cuda' can't train layers of {', '.join(map(str, network.widths[1:]))} units on sparse input: a "
            "row's activations must fit in shared memory. Use narrower layers, dense input, or device='cpu'."
        )
    if max(n_rows, plan.n_parameters, 8 * plan.batch_size * plan.record_stride) > MOST_ITEMS:
        raise InputError(
            f"device='cuda' can't train {plan.n_parameters:,} parameters on {n_rows:,} rows in batches of "
            f"{plan.batch_size:,}. Use a smaller batch or network, or device='cpu'."
        )
