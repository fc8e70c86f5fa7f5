"""A linear model of the targets on the words of a text column."""

import numpy as np
from scipy import sparse

from densa._util.types import Array
from densa.encoding.text import column_weights

PENALTY, N_STEPS = 1.0, 6
PRIOR_TEXTS = 10  # added to the number that have each word


def fit_words(X: sparse.csr_matrix, signals: Array, classes: Array) -> Array:
    """Ridge regression of each column of `signals`, by a few steps of conjugate gradients.

    A word counts for more where naive Bayes finds that it tells `classes` apart, and where it is rare. The second also
    lets so few steps do.
    """
    n_words = X.shape[1]
    if not X.nnz:
        return np.zeros((n_words, signals.shape[1]), np.float32)
    scale = column_weights(X, classes) / np.sqrt(np.bincount(X.indices, minlength=n_words) + PRIOR_TEXTS)
    scale /= np.sqrt(np.square(X.data * scale[X.indices]).sum() / X.shape[0]) or 1
    X = sparse.csr_matrix(((X.data * scale[X.indices]).astype(np.float32), X.indices, X.indptr), X.shape)
    residual = X.T @ signals
    weights, direction, size = np.zeros_like(residual), residual.copy(), np.einsum("ij,ij->j", residual, residual)
    for _ in range(N_STEPS):
        image = X.T @ (X @ direction) + PENALTY * direction
        step = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-20)
        weights += step * direction
        residual -= step * image
        size, before = np.einsum("ij,ij->j", residual, residual), size
        direction = residual + size / np.maximum(before, 1e-20) * direction
    return np.asarray(weights * scale[:, None], np.float32)
