"""How the jobs' results look in a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from densa._util.messages import counted, quoted
from densa.analysis.wording import SCORE_NAMES as SCORE_NAMES
from densa.analysis.wording import score as score
from densa.cli import terminal
from densa.cli.terminal import text
from densa.workflows import Result as Result
from densa.workflows.notes import Notes

View = Iterator[RenderableType]

BLANK = Text()
PART_NAMES = {"test": "test", "validation": "validation", "train": "training"}


def run(job: Callable[[Notes], Result], view: Callable[[Result], View], *, as_json: bool, bars: bool = True) -> None:
    """Run a job with its notes and progress on show, and print its result."""
    with terminal.reporting(bars=bars) as notes:
        result = job(notes)
    present(result | notes.as_dict(), view, as_json=as_json)


def present(result: Result, view: Callable[[Result], View], *, as_json: bool) -> None:
    """Print a result, as JSON or through `view`."""
    if as_json:
        terminal.show_json(result)
    else:
        terminal.show(*view(result))


def training(result: Result) -> View:
    """Show a new model's scores, its diagnosis and its file."""
    part = result["scored_on"]
    scored = result[part]
    rows = counted(scored["n_rows"], "row")
    why = {
        "test": f"{rows} of {scored['on']}",
        "validation": f"{scored['on']}{'' if rows in scored['on'] else f' of {rows}'}, as there is no test set",
        "train": f"the {rows} that it learned from, as none was held out, so it says little about new data",
    }
    yield BLANK
    yield Text.assemble((f"{PART_NAMES[part].capitalize()} score", "bold"), text(f": {why[part]}"))
    yield from _scores(result, [name for name in PART_NAMES if name in result and name != part])
    yield from _diagnosis(result["diagnosis"])
    for suggestion in result["suggestions"]:
        yield Text.assemble(("Tip: ", "cyan"), text(suggestion))
    yield Text.assemble("Saved ", text(result["model"], "bold"), f": {networks(result)}, in {result['seconds']:.1f} s")
    yield from _report(result)


def evaluation(result: Result) -> View:
    """Show a saved model's scores."""
    scored = result["test"]
    title = "Training score" if result["is_training_data"] else "Score"
    yield Text.assemble((title, "bold"), text(f": {counted(scored['n_rows'], 'row')} of {scored['on']}"))
    yield from _scores(result, [])
    yield from _report(result)


def _report(result: Result) -> View:
    if "report" in result:
        yield Text.assemble("Wrote the report ", text(result["report"], "bold"))


def prediction(result: Result) -> View:
    """Name the file of predictions, if they went to one."""
    if "out" in result:
        yield Text.assemble(f"Wrote {counted(result['n_rows'], 'prediction')} to ", text(result["out"], "bold"))


def export(result: Result) -> View:
    """Name the ONNX file."""
    yield Text.assemble("Wrote ", text(result["out"], "bold"))


def table(headings: Sequence[object], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> Table:
    """Make a table with no lines. `right` numbers the columns to align to the right."""
    grid = Table(box=None, padding=(0, 1, 0, 2), header_style="dim", show_header=any(headings))
    for number, heading in enumerate(headings):
        grid.add_column(text(heading), justify="right" if number in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return grid


def networks(result: Result) -> str:
    """Count the networks, and give their widths."""
    shapes = dict.fromkeys("-".join(map(str, layers)) for layers in result["layers"])
    return f"{counted(len(result['layers']), 'network')} of {' or '.join(shapes)}"


def decision_rule(rule: Result) -> str:
    """Say what a classifier predicts."""
    chosen = f" for the best {rule['metric']}" if rule["metric"] else ""
    if rule["threshold"] is not None:
        return f"{quoted(rule['positive'])} from a probability of {rule['threshold']:.3g} up{chosen}"
    return f"classes weighted{chosen}" if chosen else "the likeliest class"


def warnings(sentences: Iterable[str]) -> View:
    """Show each sentence as a warning."""
    return (Text.assemble(("Warning: ", "yellow"), text(sentence)) for sentence in sentences)


def _scores(result: Result, others: list[str]) -> View:
    scored = result[result["scored_on"]]
    guess = scored["baseline"]["guess"]
    baseline = f"always {quoted(guess, 16)}" if result["task"] == "classification" else "always the mean"
    rows: list[list[object]] = []
    for name in (name for name in SCORE_NAMES if name in scored):
        value, interval = scored[name], scored["interval"][name]
        rows.append(
            [
                _score_name(name, scored),
                text(score(name, value), "" if rows else "bold"),
                " to ".join(score(name, end, value) for end in interval) if interval else "",
                score(name, scored["baseline"][name], value),
                *(score(name, result[part][name], value) if name in result[part] else "" for part in others),
            ]
        )
    headings = ["", "score", "95% interval", baseline, *(PART_NAMES[part] for part in others)]
    yield from (BLANK, table(headings, rows, right=range(1, len(headings))), BLANK)
    if "decision_rule" in result:
        yield text(f"The model predicts {decision_rule(result['decision_rule'])}.")
    yield from warnings([*result["leaks"], *scored["cautions"]])


def _diagnosis(diagnosis: Result) -> View:
    """A sound run gets one line."""
    is_healthy, findings = diagnosis["verdict"] == "healthy", [finding["message"] for finding in diagnosis["findings"]]
    verdict = text(diagnosis["verdict"], "green" if is_healthy else "yellow")
    yield Text.assemble(("Diagnosis", "bold"), ": ", verdict, text(f". {diagnosis['remark']}"))
    yield from (text(f"  {line}") for line in (*(() if is_healthy else diagnosis["notes"]), *findings))
    if findings or not is_healthy or not diagnosis["evidence"].get("validation_rows"):
        yield text(f"  {diagnosis['advice']}")


def _score_name(name: str, scored: Result) -> str:
    if name not in ("precision", "recall"):
        return SCORE_NAMES[name]
    return f"{name} of {quoted(scored['positive'], 16)}" if "positive" in scored else f"mean {name}"
