"""The commands. Each imports its job only when it runs, so that help answers at once."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer

import densa
from densa.cli.flags import with_flags
from densa.cli.help import SectionedCommand
from densa.workflows.options import common

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
_command = app.command(cls=SectionedCommand)

_DATA_HELP = "A table, a folder of images or texts, HDF5, .npy, sample:iris, openml:NAME, or - for piped input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP, show_default=False)]
Sources = Annotated[list[str], typer.Argument(metavar="DATA...", help="Tables, images, texts or folders of them.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .densa file.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.", rich_help_panel="Output")]


@contextmanager
def _importing() -> Iterator[None]:
    """Disable the garbage collector during imports, and freeze the modules; it costs a third of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _show_version(asked: bool) -> None:
    if asked:
        print(f"densa {densa.__version__}")
        raise typer.Exit


@app.callback()
def _densa(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Train dense neural networks on tables, images and text.

    To try it: densa train sample:iris
    """


@_command
@with_flags
def train(source: Data, options: common.TrainOptions, as_json: Json = False) -> None:
    """Train a model, score it and save it."""
    started = time.monotonic()
    with _importing():
        from densa.cli import views
        from densa.workflows.train import train

    views.run(partial(train, source, options, started), views.training, as_json=as_json)


@_command
@with_flags
def evaluate(model: Model, source: Data, options: common.EvaluateOptions, as_json: Json = False) -> None:
    """Score a model on labelled data."""
    with _importing():
        from densa.cli import views
        from densa.workflows.evaluate import evaluate

    views.run(partial(evaluate, model, source, options), views.evaluation, as_json=as_json)


@_command
@with_flags
def predict(model: Model, sources: Sources, options: common.PredictOptions, as_json: Json = False) -> None:
    """Write a prediction for every row, as CSV."""
    with _importing():
        from densa.cli import explain_view, terminal, views
        from densa.workflows.predict import predict

    streams = options.out is None and not as_json
    job = partial(predict, model, sources, options, write=terminal.show_csv if streams else None)
    view = explain_view.explanations if options.explain else views.prediction
    views.run(job, view, as_json=as_json, bars=not (streams and sys.stdout.isatty()))


@_command
@with_flags
def export(model: Model, options: common.ExportOptions, as_json: Json = False) -> None:
    """Write a model as ONNX."""
    with _importing():
        from densa.cli import views
        from densa.workflows.export import export

    views.run(lambda notes: export(model, options), views.export, as_json=as_json)


@_command
def info(model: Model, as_json: Json = False) -> None:
    """Show what a model holds, and how it treats each column."""
    with _importing():
        from densa.cli import info_view, views
        from densa.workflows.info import info

    views.present(info(model), info_view.description, as_json=as_json)


@_command
@with_flags
def sweep(source: Data, options: common.SweepOptions, as_json: Json = False) -> None:
    """Compare settings on one split, and save the best model."""
    with _importing():
        from densa.cli import search_views, views
        from densa.workflows.sweep import sweep

    views.run(partial(sweep, source, options), search_views.sweep, as_json=as_json)


@_command
@with_flags
def tune(source: Data, options: common.TuneOptions, as_json: Json = False) -> None:
    """Search for a better model until --time-limit."""
    started = time.monotonic()
    with _importing():
        from densa.cli import search_views, views
        from densa.workflows.tune import tune

    views.run(partial(tune, source, options, started), search_views.tuning, as_json=as_json)
