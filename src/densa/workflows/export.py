"""A saved model to an ONNX file."""

from functools import partial
from typing import Any

import densa
from densa.workflows.model import Model
from densa.workflows.notes import Notes
from densa.workflows.options.common import ExportOptions
from densa.workflows.outputs.paths import Output


def export(path: str, options: ExportOptions, notes: Notes) -> dict[str, Any]:
    destination = Output.choose(options.out, path, ".onnx")
    destination.refuse_inputs([path])
    destination.refuse_other_kinds(".onnx")
    written = destination.write(partial(densa.to_onnx, Model.load(path).estimator))
    return {"model": path, "out": str(written), **notes.as_dict()}
