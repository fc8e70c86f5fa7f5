"""What the analyses need to know of each kind of data."""

import math
from collections.abc import Sequence

from densa._util.messages import argument
from densa.analysis.kinds.base import View
from densa.analysis.kinds.image import ImageView
from densa.analysis.kinds.table import TableView
from densa.analysis.kinds.text import TextView
from densa.errors import InputError
from densa.models.ensemble import ensemble_of

VIEWS = {view.kind: view for view in (TableView, ImageView, TextView)}


def view_of(model: object, image_shape: Sequence[int] | None = None, names: Sequence[str] | None = None) -> View:
    """Check a model that a user passed, with what they said of an MLP's columns. A view is returned as it is."""
    if isinstance(model, View):
        return model
    view = VIEWS[ensemble_of(model).kind](model, names) if image_shape is None else ImageView(model, names, image_shape)
    ensemble = view.ensemble
    if not all(member.weights.is_finite() for member in ensemble.members):
        raise InputError("The model diverged, so it has no weights to predict with. densa.diagnose(model) says why.")
    shape, named, n_columns = argument("image_shape"), argument("feature_names"), ensemble.n_features
    if ensemble.encoder and (image_shape is not None or names is not None):
        raise InputError(f"An Auto estimator knows what its inputs are. Leave out {shape} and {named}.")
    if names is not None and len(names) != n_columns:
        raise InputError(f"{named} has {len(names):,} names, but the model takes {n_columns:,} columns.")
    if image_shape is not None and (len(image_shape) not in (2, 3) or math.prod(image_shape) != n_columns):
        raise InputError(
            f"{shape} is {view.given_shape}, but the model takes {n_columns:,} values. "
            "Give (height, width) or (height, width, channels) with that product."
        )
    return view
