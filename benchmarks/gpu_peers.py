"""The same networks in densa, JAX and PyTorch, each written as its experts would write it for a GPU.

A contestant takes a `Race` and a device, and returns a function of the number of epochs. That function trains every
network from its start, and returns the weights of the first and the last, laid out as `coefs_` and `intercepts_`.

The networks start differently but see the same batches, which lets the peers treat all the first layers as one matrix.
The peers' data, starting weights and shuffles are on the device before the clock starts, and they log nothing. densa's
time is that of its public calls, with the checks, the upload, the shuffles and the history.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

RATE = 1e-3
MOST_STEPS_IN_A_GRAPH = 128


@dataclass
class Race:
    """ReLU networks under Adam, in float32. The number of rows is a multiple of the batch."""

    X: np.ndarray
    y: np.ndarray
    hidden: tuple[int, ...]
    batch: int
    n_networks: int
    epochs: int

    @property
    def widths(self):
        return (self.X.shape[1], *self.hidden, int(self.y.max()) + 1)

    @cached_property
    def starts(self):
        """(coefs, intercepts), each array with the network's number as its first axis."""
        rng, n = np.random.default_rng(0), self.n_networks
        coefs = [(2 * rng.random((n, a, b), np.float32) - 1) * (6 / (a + b)) ** 0.5 for a, b in pairwise(self.widths)]
        return coefs, [np.zeros((n, b), np.float32) for b in self.widths[1:]]

    @cached_property
    def batches(self):
        """The (epoch, step, row) numbers that densa draws for `random_state=0`."""
        rng, order, orders = np.random.RandomState(0), np.arange(len(self.y), dtype=np.int32), []
        for _ in range(self.epochs):
            rng.shuffle(order)
            orders.append(order.reshape(-1, self.batch).copy())
        return np.stack(orders)


def _ends(coefs, intercepts):
    return [([np.asarray(w[i]) for w in coefs], [np.asarray(b[i]) for b in intercepts]) for i in (0, -1)]


def with_densa(race, device):
    import densa
    from densa.engine.rows import Rows
    from densa.models.matrices import for_training

    def fit(rows, epochs, number):
        model = densa.MLPClassifier(
            race.hidden,
            init=tuple([part[number] for part in parts] for parts in race.starts),
            batch_size=race.batch,
            learning_rate_init=RATE,
            alpha=0.0,
            max_iter=epochs,
            n_iter_no_change=None,
            random_state=0,
            n_jobs=1,
            device=device,
        ).fit(rows, race.y)
        return model.coefs_, model.intercepts_

    def run(epochs):
        # As in a sweep, the rows are checked once for all the fits.
        rows = for_training(Rows(race.X), race.X.dtype, "X", None)
        with ThreadPoolExecutor(race.n_networks) as pool:
            weights = list(pool.map(partial(fit, rows, epochs), range(race.n_networks)))
        return [weights[0], weights[-1]]

    return run


def with_jax(race, device, *, unroll):
    import jax
    import optax

    jax.config.update("jax_default_matmul_precision", "highest")
    optimiser = optax.adam(RATE)

    def loss(params, xb, yb):
        coefs, intercepts = params
        z = xb @ coefs[0] + intercepts[0]
        for w, b in zip(coefs[1:], intercepts[1:], strict=True):
            z = jax.nn.relu(z) @ w + b
        return optax.softmax_cross_entropy_with_integer_labels(z, yb).mean()

    @jax.jit
    def train(params, X, y, batches, epochs):
        def step(state, rows):
            params, moments = state
            gradients = jax.vmap(jax.grad(loss), (0, None, None))(params, X[rows], y[rows])
            updates, moments = optimiser.update(gradients, moments)
            return (optax.apply_updates(params, updates), moments), None

        def epoch(number, state):
            return jax.lax.scan(step, state, batches[number], unroll=unroll)[0]

        params, _ = jax.lax.fori_loop(0, epochs, epoch, (params, optimiser.init(params)))
        return jax.tree.map(lambda part: part[np.array([0, -1])], params)

    arrays = jax.device_put((race.starts, race.X, race.y.astype(np.int32), race.batches), jax.devices(device)[0])
    return lambda epochs: _ends(*jax.device_get(train(*arrays, epochs)))


def _torch_loss(race, coefs, intercepts, xb, yb):
    """The sum of the networks' mean losses. The first layer is one (n_features, n_networks * width) matrix."""
    import torch

    n, z = race.n_networks, torch.addmm(intercepts[0], xb, coefs[0])
    for w, b in zip(coefs[1:], intercepts[1:], strict=True):
        z = z.relu_()
        if n == 1:
            z = torch.addmm(b.view(-1), z, w.squeeze(0))
        else:
            z = torch.baddbmm(b, z.view(race.batch, n, -1).transpose(0, 1) if z.dim() == 2 else z, w)
    labels = yb if n == 1 else yb.repeat(n)
    return torch.nn.functional.cross_entropy(z.view(len(labels), -1), labels, reduction="sum") / race.batch


def _graphed(work):
    """`work` as a CUDA graph, after the warm-up on a side stream that capturing needs."""
    import torch

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        work()
    graph.work = work  # the graph reads the tensors that `work` refers to, but doesn't keep them alive
    return graph.replay


def with_torch(race, device):
    import torch

    torch.set_float32_matmul_precision("highest")
    (first, *coefs), (bias, *intercepts), n_layers = *race.starts, len(race.hidden) + 1
    arrays = [np.hstack(first), *coefs, bias.ravel(), *(b[:, None] for b in intercepts)]
    starts = [torch.tensor(array, device=device) for array in arrays]
    params = [start.clone().requires_grad_() for start in starts]
    X, y, batches = (torch.tensor(array, device=device) for array in (race.X, race.y, race.batches))
    optimiser = torch.optim.Adam(params, RATE, fused=True, capturable=device == "cuda")
    n_steps = max(n for n in range(1, MOST_STEPS_IN_A_GRAPH + 1) if batches.shape[1] % n == 0)
    rows = batches[0, :n_steps].clone()

    def take_steps():
        for xb, yb in zip(X[rows], y[rows], strict=True):
            optimiser.zero_grad()
            _torch_loss(race, params[:n_layers], params[n_layers:], xb, yb).backward()
            optimiser.step()

    replay = _graphed(take_steps) if device == "cuda" else take_steps

    def run(epochs):
        with torch.no_grad():
            for param, start in zip(params, starts, strict=True):
                param.copy_(start)
                for value in optimiser.state[param].values():
                    value.zero_()
        for chunk in batches[:epochs].view(-1, n_steps, race.batch):
            rows.copy_(chunk)
            replay()
        first, *others = (param.detach() for param in params)
        first = first.view(len(first), race.n_networks, -1).transpose(0, 1)
        stacked = [first, *others[: n_layers - 1], *(b.view(race.n_networks, -1) for b in others[n_layers - 1 :])]
        ends = [part[[0, -1]].cpu() for part in stacked]
        return _ends(ends[:n_layers], ends[n_layers:])

    return run


CONTESTANTS = {
    "JAX": partial(with_jax, unroll=1),
    "JAX, unrolled": partial(with_jax, unroll=8),
    "PyTorch": with_torch,
    "densa": with_densa,
}
