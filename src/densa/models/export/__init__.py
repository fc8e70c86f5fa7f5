"""Exporting a model to ONNX."""

import os
from importlib.util import find_spec

from densa._util.atomic import replace_atomically
from densa.errors import InputError
from densa.models.ensemble import ensemble_of


def to_onnx(model: object, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, encoder included, as an ONNX file. docs/model-format.md lists the inputs and outputs.

    Raises `InputError` for an encoder that ONNX can't express: free text, or pretrained features.
    """
    if find_spec("onnx") is None:
        raise InputError("Exporting needs the onnx package. Install it with: pip install 'densa[onnx]'")
    from densa.models.export.networks import build

    content = build(ensemble_of(model))
    with replace_atomically(path) as temporary:
        temporary.write_bytes(content)
