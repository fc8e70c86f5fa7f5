"""The commands. Each imports its job only when it runs, so that help answers at once."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import densa
from densa.cli.flags import with_option_groups
from densa.cli.help import SectionedCommand
from densa.workflows.options.common import (
    DataOptions,
    ExportOptions,
    InputOptions,
    LabelOptions,
    OutputOptions,
    PredictionOptions,
    RecipeOptions,
    ReportOptions,
)

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)

_DATA_HELP = "A table, a folder of images or texts, HDF5, .npy, sample:iris, openml:NAME, or - for piped input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP, show_default=False)]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .densa file.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.", rich_help_panel="Output")]


@contextmanager
def _importing() -> Iterator[None]:
    """Modules are never garbage, and searching them for some, now and again at exit, takes a third of a short run."""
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


@app.command(cls=SectionedCommand)
@with_option_groups
def train(
    source: Data,
    data: DataOptions,
    settings: RecipeOptions,
    output: OutputOptions,
    report: ReportOptions,
    as_json: Json = False,
) -> None:
    """Train a model, score it and save it."""
    started = time.monotonic()
    with _importing():
        from densa.cli import terminal, views
        from densa.workflows.train import train

    with terminal.reporting() as notes:
        result = train(source, data, settings, output, report, notes, started)
    views.present(result, views.training, as_json=as_json)


@app.command(cls=SectionedCommand)
@with_option_groups
def evaluate(
    model: Model, source: Data, labels: LabelOptions, inputs: InputOptions, report: ReportOptions, as_json: Json = False
) -> None:
    """Score a model on labelled data."""
    with _importing():
        from densa.cli import terminal, views
        from densa.workflows.evaluate import evaluate

    with terminal.reporting() as notes:
        result = evaluate(model, source, labels, inputs, report, notes)
    views.present(result, views.evaluation, as_json=as_json)


@app.command(cls=SectionedCommand)
@with_option_groups
def predict(
    model: Model,
    sources: Annotated[list[str], typer.Argument(metavar="DATA...", help="Tables, images, texts or folders of them.")],
    inputs: InputOptions,
    output: PredictionOptions,
    as_json: Json = False,
) -> None:
    """Write a prediction for every row, as CSV."""
    with _importing():
        from densa.cli import explain_view, terminal, views
        from densa.workflows.predict import predict

    streams = output.out is None and not as_json
    with terminal.reporting(bars=not (streams and sys.stdout.isatty())) as notes:
        result = predict(model, sources, inputs, output, notes, write=terminal.show_csv if streams else None)
    if output.explain:
        views.present(result, explain_view.explanations, as_json=as_json)
    elif not streams:
        views.present(result, views.prediction, as_json=as_json)


@app.command(cls=SectionedCommand)
@with_option_groups
def export(model: Model, output: ExportOptions, as_json: Json = False) -> None:
    """Write a model as ONNX."""
    with _importing():
        from densa.cli import terminal, views
        from densa.workflows.export import export

    with terminal.reporting() as notes:
        result = export(model, output, notes)
    views.present(result, views.export, as_json=as_json)


@app.command(cls=SectionedCommand)
def info(model: Model, as_json: Json = False) -> None:
    """Show what a model holds, and how it treats each column."""
    with _importing():
        from densa.cli import info_view, views
        from densa.workflows.info import info

    views.present(info(model), info_view.description, as_json=as_json)
