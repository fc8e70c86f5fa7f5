"""Losses, their derivatives, and predictions. Logits are transposed so that each lane of a vector has its own row."""

from typing import Any

import numpy as np

from densa.engine.cpu.job import LEARN, Job, Source
from densa.engine.cpu.products import transpose
from densa.engine.cpu.vectors import elementwise, lanes_of, load, ones_below, store, total, zeros_like
from densa.engine.jit.compiler import kernel
from densa.engine.jit.formulas import choice_of, formula
from densa.engine.jit.pointers import present
from densa.engine.jit.structs import Doubles, Ints, Reals
from densa.engine.maths import losses
from densa.engine.maths.activations import IDENTITY
from densa.engine.maths.losses import BINARY, SOFTMAX

_exp = formula(np.exp)
_at_most = formula(np.minimum)
_weighted = formula(losses.weighted)
_argmax = formula(losses.softmax_argmax, 2)
_softmax_delta = formula(losses.softmax_delta, 2)
_softmax_loss = formula(losses.softmax_loss, 2)
_elementwise_loss = choice_of(losses.FORMULAS, 3)
_multiply_in = elementwise([np.multiply], n_written=1)
_link = elementwise([lambda _, z, link=link: link(z) for link in losses.LINKS.values()], n_written=1)
SOFTMAX_LINK = len(losses.LINKS)


@kernel
def _exponentiate(z: Reals, n: int) -> tuple[Any, Any, Any]:
    """Replace the n vectors of logits at `z` by e^(z - max z). Returns the argmax, their sum, and sum (z - max z)."""
    lanes = lanes_of(z)
    top, argmax = load(z), zeros_like(z)
    for j in range(1, n):
        top, argmax = _argmax(top, argmax, load(z + j * lanes), j)
    exp_total = gaps = zeros_like(z)
    for j in range(n):
        gap = load(z + j * lanes) - top
        grown = _exp(gap)
        store(z + j * lanes, grown)
        exp_total, gaps = exp_total + grown, gaps + gap
    return argmax, exp_total, gaps


@kernel
def _softmax(z: Reals, n: int, labels: Any, weights: Any, smoothing: float, eps: float) -> tuple[Any, Any]:
    """Replace the n vectors of logits at `z` by weighted derivatives. Returns each row's loss and miss."""
    argmax, exp_total, gaps = _exponentiate(z, n)
    lanes, inverse, p_label = lanes_of(z), 1.0 / exp_total, zeros_like(z)
    for j in range(n):
        delta, p_label = _softmax_delta(load(z + j * lanes) * inverse, j, labels, smoothing, n, p_label)
        store(z + j * lanes, _weighted(delta, weights))
    return _softmax_loss(p_label, exp_total, gaps * (1 / n), argmax, labels, smoothing, eps)  # type: ignore[no-any-return]


@kernel
def _gather_targets(source: Source, order: Ints, first: int, n_rows: int, n_targets: int, weights: Reals) -> None:
    """Write a vector of row weights, 0 past `n_rows`, followed by a vector for each target."""
    lanes, targets, given = lanes_of(weights), source.targets, source.weights
    store(weights, ones_below(weights, n_rows))
    if present(given):
        for i in range(n_rows):
            weights[i] = given[order[first + i] if present(order) else first + i]
    for j in range(n_targets):
        for i in range(n_rows):
            weights[(j + 1) * lanes + i] = targets[(order[first + i] if present(order) else first + i) * n_targets + j]


@kernel
def score(job: Job, source: Source, order: Ints, first: int, slot: int, n_rows: int, z: Reals, sums: Doubles) -> None:
    """Write the last layer's deltas, and to `sums` the loss, misses and weight of each vector of rows.

    `z` is scratch.
    """
    layer, lanes, learning = job.layers[job.n_layers - 1], lanes_of(z), job.phase == LEARN
    n, stride = layer.width, layer.stride
    parameter = job.control.loss_parameter if learning else job.control.val_loss_parameter
    n_targets = 1 if job.loss == SOFTMAX else n
    gated = learning and layer.activation != IDENTITY
    targets = z + (stride + 1) * lanes
    for row in range(0, n_rows, lanes):
        at, count = (slot + row) * stride, n_rows - row if n_rows - row < lanes else lanes
        transpose(layer.outputs + at, stride, lanes, n, z, lanes)
        _gather_targets(source, order, first + row, count, n_targets, targets + -lanes)
        weights = load(targets + -lanes)
        loss = miss = zeros_like(z)
        if job.loss == SOFTMAX:
            loss, miss = _softmax(z, n, load(targets), weights, parameter, job.epsilon)
        else:
            for j in range(n):
                y = load(targets + j * lanes)
                term, delta, missed = _elementwise_loss(job.loss, load(z + j * lanes), y, parameter, job.epsilon)
                store(z + j * lanes, _weighted(delta, weights))
                loss, miss = loss + term, miss + missed * source.miss_weights[j]
            if job.loss == BINARY:
                miss = _at_most(miss, 1.0)
        for j in range(n, (n + lanes - 1) // lanes * lanes):
            store(z + j * lanes, zeros_like(z))
        transpose(z, lanes, n, lanes, (layer.outputs if gated else layer.deltas) + at, stride)
        if gated:
            _multiply_in(0, count, n, stride, layer.deltas + at, layer.outputs + at)
        group = sums + row // lanes * 3
        group[0], group[1], group[2] = total(_weighted(loss, weights)), total(_weighted(miss, weights)), total(weights)


@kernel
def apply_link(job: Job, slot: int, n_rows: int, z: Reals) -> None:
    """Write link(outputs), the predictions, over the last layer's deltas. `z` is scratch."""
    layer, lanes = job.layers[job.n_layers - 1], lanes_of(z)
    n, stride = layer.width, layer.stride
    if job.link != SOFTMAX_LINK:
        _link(job.link, n_rows, n, stride, layer.deltas + slot * stride, layer.outputs + slot * stride)
        return
    for row in range(slot, slot + n_rows, lanes):
        transpose(layer.outputs + row * stride, stride, lanes, n, z, lanes)
        inverse = 1.0 / _exponentiate(z, n)[1]
        for j in range(n):
            store(z + j * lanes, load(z + j * lanes) * inverse)
        transpose(z, lanes, n, lanes, layer.deltas + row * stride, stride)
