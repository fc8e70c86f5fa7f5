"""The errors and warnings that densa raises on purpose."""


class InputError(ValueError):
    """Data, a file or a setting can't be used. The message names the cause and the remedy."""


class DivergenceError(ValueError):
    """Training left the weights or the loss infinite or NaN."""


class DataWarning(UserWarning):
    """The data can be used, but differs from the training data or from what the user probably meant."""
