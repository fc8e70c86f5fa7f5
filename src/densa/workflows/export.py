"""A saved model to an ONNX file."""

from functools import partial

import densa
from densa.workflows import Result
from densa.workflows.model import load_model
from densa.workflows.notes import Notes
from densa.workflows.options.common import ExportOptions
from densa.workflows.outputs.paths import Output


def export(path: str, options: ExportOptions, notes: Notes) -> Result:
    """Write the model at `path` as ONNX."""
    destination = Output.choose(options.out, path, ".onnx")
    destination.check([path])
    written = destination.write(partial(densa.to_onnx, load_model(path)))
    return {"model": path, "out": str(written), **notes.as_dict()}
