"""The commands that train many models."""

import time

from densa.cli.commands import Data, Json, _importing, app
from densa.cli.flags import with_option_groups
from densa.cli.help import SectionedCommand
from densa.workflows.options.common import DataOptions, OutputOptions, RecipeOptions, ReportOptions
from densa.workflows.options.search import SweepOptions, TuneOptions


@app.command(cls=SectionedCommand)
@with_option_groups
def sweep(
    source: Data,
    options: SweepOptions,
    data: DataOptions,
    settings: RecipeOptions,
    output: OutputOptions,
    report: ReportOptions,
    as_json: Json = False,
) -> None:
    """Compare settings on one split, and save the best model."""
    with _importing():
        from densa.cli import search_views, terminal, views
        from densa.workflows.sweep import sweep

    with terminal.reporting() as notes:
        result = sweep(source, data, settings, options, output, report, notes)
    views.present(result, search_views.sweep, as_json=as_json)


@app.command(cls=SectionedCommand)
@with_option_groups
def tune(
    source: Data,
    options: TuneOptions,
    data: DataOptions,
    settings: RecipeOptions,
    output: OutputOptions,
    report: ReportOptions,
    as_json: Json = False,
) -> None:
    """Search for a better model until --time-limit."""
    started = time.monotonic()
    with _importing():
        from densa.cli import search_views, terminal, views
        from densa.workflows.tune import tune

    with terminal.reporting() as notes:
        result = tune(source, data, settings, options, output, report, notes, started)
    views.present(result, search_views.tuning, as_json=as_json)
