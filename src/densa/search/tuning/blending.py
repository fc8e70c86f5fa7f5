"""Judging held-out outputs, and weighing candidates into an ensemble."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from densa.models.decision import class_logits, fit_temperature
from densa.models.targets import Task

# How many outputs the weights are fitted on, and how many one temperature is.
MOST_VALUES, MOST_VALUES_TO_CALIBRATE = 2**17, 2**15
MOST_MEMBERS = 8
LEAST_SHARE = 0.03
# The log-likelihood that it takes to move the weights one nat away from equal. Few rows thus give a plain average.
EVENNESS = 10.0


def calibrated(outputs: NDArray[Any], task: Task) -> NDArray[Any]:
    """Logits over their best temperature; amounts as they are."""
    return np.asarray(outputs * _calibration(outputs, task))


def calibrated_error(outputs: NDArray[Any], task: Task) -> float:
    """The Brier score or the squared error. The model gets a temperature later, so confidence alone is not judged."""
    return _error_and_slope(calibrated(outputs, task), task)[0]


def weigh(candidates: list[NDArray[Any]], task: Task) -> NDArray[np.float64]:
    """A weight for each candidate's outputs, such that the weighted sum predicts well. Most weights are 0."""
    rows = np.arange(0, len(task.y), math.ceil(candidates[0].size / MOST_VALUES))
    task = task[rows]
    factors = np.array([_calibration(outputs[rows], task) for outputs in candidates])
    stacked = np.stack(
        [outputs[rows] * np.float32(factor) for outputs, factor in zip(candidates, factors, strict=True)]
    )
    first = _fit(stacked, task)
    kept = np.argsort(-first, kind="stable")[:MOST_MEMBERS]
    kept = kept[first[kept] >= LEAST_SHARE * first[kept].sum()]
    weights = np.zeros(len(candidates))
    weights[kept] = _fit(stacked[kept], task) * factors[kept]
    return weights


def _calibration(outputs: NDArray[Any], task: Task) -> float:
    every = max(1, outputs.size // MOST_VALUES_TO_CALIBRATE)
    return 1 / fit_temperature(outputs[::every], task.y[::every]) if task.n_classes else 1.0


def _fit(stacked: NDArray[Any], task: Task) -> NDArray[np.float64]:
    """Minimise n/2 log(error) + EVENNESS * KL(shares, equal). For logits, the weights' sum is free."""
    n_candidates, n_rows = stacked.shape[:2]

    def weights_of(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.exp(logs) / n_candidates if task.n_classes else softmax(logs))

    def objective(logs: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights, shares = weights_of(logs), softmax(logs)
        error, slope = _error_and_slope(np.einsum("c,cij->ij", weights.astype(stacked.dtype), stacked), task)
        pull = np.einsum("cij,ij->c", stacked, slope) * (n_rows / 2 / error)
        gradient = weights * (pull if task.n_classes else pull - weights @ pull)
        surprise = np.log(shares * n_candidates)
        unevenness = shares @ surprise
        return n_rows / 2 * np.log(error) + EVENNESS * unevenness, gradient + EVENNESS * shares * (
            surprise - unevenness
        )

    bounds = [(-12.0, np.log(n_candidates) + 0.5)] * n_candidates
    found = minimize(objective, np.zeros(n_candidates), jac=True, bounds=bounds, options={"maxfun": 30, "maxiter": 25})
    return weights_of(found.x)


def _error_and_slope(outputs: NDArray[Any], task: Task) -> tuple[float, NDArray[Any]]:
    """The mean error of the rows, kept above zero, and its gradient with respect to the outputs."""
    if task.n_classes:
        probabilities = softmax(class_logits(outputs), axis=1)
        misses = probabilities.copy()
        misses[np.arange(len(misses)), task.y] -= 1
        slope = probabilities * (misses - np.einsum("ij,ij->i", probabilities, misses)[:, None])
        slope = slope[:, -outputs.shape[1] :]
    else:
        slope = misses = outputs - task.y
    shares = (np.ones(len(misses)) if task.weights is None else task.weights) / len(misses)
    error = float((np.einsum("ij,ij->i", misses, misses, dtype=np.float64) * shares).sum()) + 1e-12
    return error, (2 * slope * shares[:, None]).astype(outputs.dtype)
