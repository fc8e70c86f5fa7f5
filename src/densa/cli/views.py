"""How results look in a terminal. Each command's view is the function of its name."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from densa._util.messages import counted, listed, quoted
from densa.analysis.wording import PART_NAMES, SCORE_NAMES, amount, score, shown, signed
from densa.cli.terminal import text
from densa.workflows import Result
from densa.workflows.kinds import KINDS
from densa.workflows.options.common import PARAMETERS

View = Iterator[RenderableType]

BLANK = Text()
MOST_INPUTS = 200
MOST_WEIGHTS = 100
MOST_OUTPUTS = 20
OUTPUTS_SIDE_BY_SIDE = 5
STRONGEST = 8

_BAR_WIDTH = 20
_VERDICT_COLOURS = {"healthy": "green", "diverged": "red", "invalid": "red"}
_FLAG_NAMES = {parameter: name for name, parameter in PARAMETERS.items()} | {"gain": "gain"}


def train(result: Result) -> View:
    """Show a new model's scores, its diagnosis and its file."""
    part = result["scored_on"]
    scored = result[part]
    rows = counted(scored["n_rows"], "row")
    why = {
        "test": f"{rows} of {scored['on']}",
        "later_rows": f"{scored['on']}, by a network that trained on the earlier ones",
        "validation": f"{scored['on']}{'' if rows in scored['on'] else f' of {rows}'}, as there is no test set",
        "train": f"the {rows} that it learned from, as none was held out, so it says little about new data",
    }
    yield BLANK
    yield Text.assemble((f"{PART_NAMES[part].capitalize().replace(' ', '-')} score", "bold"), text(f": {why[part]}"))
    yield from _scores(result, [name for name in PART_NAMES if name in result and name != part])
    yield from _diagnosis(result["diagnosis"])
    for suggestion in result["suggestions"]:
        yield Text.assemble(("Tip: ", "cyan"), text(suggestion))
    yield Text.assemble("Saved ", text(result["model"], "bold"), f": {_networks(result)}, in {result['seconds']:.1f} s")
    yield from _report(result)


def evaluate(result: Result) -> View:
    """Show a saved model's scores."""
    scored = result["test"]
    title = "Training score" if result["is_training_data"] else "Score"
    yield Text.assemble((title, "bold"), text(f": {counted(scored['n_rows'], 'row')} of {scored['on']}"))
    yield from _scores(result, [])
    yield from _report(result)


def _report(result: Result) -> View:
    if "report" in result:
        yield Text.assemble("Wrote the report ", text(result["report"], "bold"))


def predict(result: Result) -> View:
    """Show any reasons, and name the file of predictions, if they went to one."""
    if "explanations" in result:
        yield from _explanations(result)
    if "out" in result:
        yield Text.assemble(f"Wrote {counted(result['n_rows'], 'prediction')} to ", text(result["out"], "bold"))


def export(result: Result) -> View:
    """Name the ONNX file."""
    yield Text.assemble("Wrote ", text(result["out"], "bold"))


def _table(headings: Sequence[object], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> Table:
    """Make a table with no lines. `right` numbers the columns to align to the right."""
    grid = Table(box=None, padding=(0, 1, 0, 2), header_style="dim", show_header=any(headings))
    for number, heading in enumerate(headings):
        grid.add_column(text(heading), justify="right" if number in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return grid


def _networks(result: Result) -> str:
    shapes = dict.fromkeys("-".join(map(str, layers)) for layers in result["layers"])
    return f"{counted(len(result['layers']), 'network')} of {' or '.join(shapes)}"


def _decision_rule(rule: Result) -> str:
    chosen = f" for the best {rule['metric']}" if rule["metric"] else ""
    if rule["threshold"] is not None:
        return f"{quoted(rule['positive'])} from a probability of {rule['threshold']:.3g} up{chosen}"
    return f"classes weighted{chosen}" if chosen else "the likeliest class"


def _warnings(sentences: Iterable[str]) -> View:
    return (Text.assemble(("Warning: ", "yellow"), text(sentence)) for sentence in sentences)


def _scores(result: Result, others: list[str]) -> View:
    scored = result[result["scored_on"]]
    guess = scored["baseline"]["guess"]
    baseline = f"always {quoted(guess, 16)}" if result["task"] == "classification" else "mean or median"
    rows: list[list[object]] = []
    for name in shown(scored["main"], scored):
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
    yield from (BLANK, _table(headings, rows, right=range(1, len(headings))), BLANK)
    if "decision_rule" in result:
        yield text(f"The model predicts {_decision_rule(result['decision_rule'])}.")
    yield from _warnings([*result["leaks"], *scored["cautions"]])


def _diagnosis(diagnosis: Result) -> View:
    """A sound run gets one line."""
    is_healthy, findings = diagnosis["verdict"] == "healthy", [finding["message"] for finding in diagnosis["findings"]]
    verdict, evidence = text(diagnosis["verdict"], "green" if is_healthy else "yellow"), diagnosis["evidence"]
    yield Text.assemble(("Diagnosis", "bold"), ": ", verdict, text(f". {diagnosis['remark']}"))
    yield from (text(f"  {line}") for line in (*(() if is_healthy else diagnosis["notes"]), *findings))
    if findings or not is_healthy or not (evidence.get("validation_rows") or "test_score" in evidence):
        yield text(f"  {diagnosis['advice']}")


def _score_name(name: str, scored: Result) -> str:
    if name not in ("precision", "recall"):
        return SCORE_NAMES[name]
    return f"{name} of {quoted(scored['positive'], 16)}" if "positive" in scored else f"mean {name}"


def _explanations(result: Result) -> View:
    handling = KINDS[result["kind"]]
    headings = handling.reason_headings
    for one in result["explanations"]:
        yield from (_headline(one), BLANK)
        yield (
            _reasons(one["reasons"], headings) if one["reasons"] else text("  No part of this input moves the answer.")
        )
        yield BLANK
    what = "the log-odds of the answer over its rival" if result["task"] == "classification" else "the prediction"
    yield text(f"An effect is the fall in {what} when that {headings[0]} {handling.occlusion}.", "dim")


def _headline(one: Result) -> Text:
    ids = ", ".join(f"{name} {value}" for name, value in one["ids"].items() if value is not None)
    name = text(f"Row {one['row']:,}{f' ({ids})' if ids else ''}: ")
    if "probability" in one:
        rest = f" at {score('accuracy', one['probability'])}, rather than {quoted(one['against'])}"
        return Text.assemble(name, text(quoted(one["prediction"], 200), "bold"), text(rest))
    if not isinstance(one["prediction"], list):
        return Text.assemble(name, text(amount(one["prediction"]), "bold"))
    return Text.assemble(name, text(", ".join(map(amount, one["prediction"])), "bold"), ". The first output's reasons:")


def _reasons(reasons: list[Result], headings: tuple[str, ...]) -> Table:
    largest = max(abs(reason["effect"]) for reason in reasons)
    rows = []
    for reason in reasons:
        effect, cells = reason["effect"], [reason["input"], reason.get("value", "")][: len(headings)]
        length = max(1, round(_BAR_WIDTH * abs(effect) / largest))
        bar = text("+" * length, "yellow") if effect > 0 else text("-" * length, "blue")
        rows.append([*(cell if len(cell) <= 60 else f"{cell[:57]}..." for cell in cells), signed(effect, largest), bar])
    return _table([*headings, "effect", ""], rows, right=[len(headings)])


def info(result: Result) -> View:
    """Show what a model holds."""
    of_target = f" of {quoted(result['target'])}" if result["target"] else ""
    yield Text.assemble(
        text(result["model"], "bold"), text(f": {result['task']}{of_target} from {KINDS[result['kind']].noun}")
    )
    yield BLANK
    yield _table(["", ""], [(text(name, "dim"), value) for name, value in _facts(result).items()])
    if inputs := result["inputs"]:
        rows = [(row["input"], row["treatment"], f"{row['features']:,}") for row in inputs[:MOST_INPUTS]]
        yield from (BLANK, _table(["input", "treatment", "features"], rows, right=[2]))
        if len(inputs) > MOST_INPUTS:
            yield text(f"  and {len(inputs) - MOST_INPUTS:,} more, which --json lists", "dim")
    if "weights" in result:
        yield BLANK
        yield from _weights(result["weights"])
    if result["leaks"]:
        yield BLANK
        yield from _warnings(result["leaks"])


def _facts(result: Result) -> dict[str, str]:
    facts = {}
    if result["source"]:
        facts["trained on"] = f"{counted(result['n_rows'], 'row')} of {result['source']}"
    if "classes" in result:
        facts["classes"] = listed(result["classes"], MOST_OUTPUTS)
    for part, scored in result["scores"].items():
        main = [name for name in ("auc", "accuracy", "log_loss", "rmse", "r2") if name in scored]
        scores = ", ".join(f"{SCORE_NAMES[name]} {score(name, scored[name])}" for name in main)
        facts[PART_NAMES[part]] = f"{scores}, on {counted(scored['n_rows'], 'row')}"
    if "decision_rule" in result:
        facts["predicts"] = _decision_rule(result["decision_rule"])
    facts["size"] = f"{_networks(result)}, {counted(result['n_parameters'], 'parameter')}"
    if stored := result["stored_columns"]:
        facts["holds values of"] = listed(stored, MOST_INPUTS)
    facts["settings"] = _settings(result["settings"]) or "the defaults"
    return facts


def _settings(settings: Result) -> str:
    """Those that have a flag, by its name. The rest are in the JSON."""
    shown = {name: settings.get(parameter) for name, parameter in PARAMETERS.items() if name != "hidden"}
    return "  ".join(
        name.replace("_", "-") + ("" if value is True else f"={value:g}" if isinstance(value, float) else f"={value}")
        for name, value in shown.items()
        if value is not None and value is not False
    )


def _weights(outputs: list[Result]) -> View:
    names = list(outputs[0]["weights"])
    if len(names) <= MOST_WEIGHTS and len(outputs) <= OUTPUTS_SIDE_BY_SIDE:
        rows = [[name, *(f"{output['weights'][name]:.6f}" for output in outputs)] for name in names]
        rows.append([text("bias", "dim"), *(f"{output['bias']:.6f}" for output in outputs)])
        headings = ["weight of", *(f"towards {quoted(output['output'], 16)}" for output in outputs)]
        yield _table(headings, rows, right=range(1, len(headings)))
        return
    rows = [[output["output"], *_strongest(output["weights"])] for output in outputs[:MOST_OUTPUTS]]
    yield _table(["output", "largest weights for it", "largest weights against it"], rows)
    yield text(f"  --json lists all {len(names) * len(outputs):,} weights", "dim")


def _strongest(weights: dict[str, float]) -> list[str]:
    ranked = sorted(weights.items(), key=lambda item: item[1])
    sides = [item for item in ranked[::-1] if item[1] > 0], [item for item in ranked if item[1] < 0]
    return [", ".join(f"{name} {weight:+.3g}" for name, weight in side[:STRONGEST]) for side in sides]


def sweep(result: Result) -> View:
    """Show the table of settings, and then the best model."""
    from densa.search.sweeping.grid import as_text, label

    names, rows, metric = result["grid"], result["table"], result["metric"]
    over = f", mean ± deviation of {result['repeats']} seeds" if result["repeats"] > 1 else ""
    title = f": {counted(len(rows), 'setting')}, by {SCORE_NAMES.get(metric, metric)} on {result['method']}{over}"
    headings = ["", *names, "loss", "training", "validation", "verdict", "remark"]
    cells = [_cells(row, [as_text(row[name]) for name in names], metric) for row in rows]
    yield from (BLANK, Text.assemble(("Sweep", "bold"), text(title)), BLANK)
    yield from (_table(headings, cells, right=range(len(names) + 1, len(names) + 4)), BLANK)
    if result["best"] is None:
        yield text("Every setting diverged or is invalid, so no model was saved.")
        return
    n_tied = sum(row["tied"] for row in rows)
    why = "within the seeds' spread of it" if result["repeats"] > 1 else "level with it"
    ties = f" {counted(n_tied, 'other')} (=) {'is' if n_tied == 1 else 'are'} {why}." if n_tied else ""
    best = label({name: rows[result["best"]][name] for name in names})
    yield Text.assemble("Best (*): ", text(best, "bold"), f".{ties}")
    if result["repeats"] > 1:
        yield text("What follows is about the model of its first seed.")
    yield from train(result)


def _cells(row: Result, setting: list[str], metric: str) -> list[object]:
    figures = [
        _figure(row, "train_loss", "log_loss"),
        *(_figure(row, f"{part}_score", metric) for part in ("train", "val")),
    ]
    style = "bold" if row["best"] else ""
    plain = ["*" if row["best"] else "=" if row["tied"] else "", *setting, *figures]
    verdict = text(row["verdict"], _VERDICT_COLOURS.get(row["verdict"], "yellow"))
    return [*(text(cell, style) for cell in plain), verdict, row["remark"]]


def _figure(row: Result, column: str, kind: str) -> str:
    if row[column] is None:
        return ""
    spread, kind = row.get(f"{column}_std"), kind if "accuracy" in kind else "r2"
    is_percentage = "accuracy" in kind
    around = "" if spread is None else f" ± {100 * spread:.1f}" if is_percentage else f" ± {score(kind, spread)}"
    return score(kind, row[column], 0.5 if is_percentage and row[column] < 0.99 else None) + around


def tune(result: Result) -> View:
    """Show the trials that were chosen, and then the model."""
    trials = result["trials"]
    chosen = sorted((trial for trial in trials if trial["share"]), key=lambda trial: -trial["share"])
    n_pruned = sum(trial["state"] == "pruned" for trial in trials)
    title = f": {counted(len(trials), 'trial')}, {n_pruned:,} of them pruned. The ensemble has {len(chosen)}."
    rows = [[trial["trial"], f"{trial['share']:.0%}", _changes(trial, trials[trial["member"]])] for trial in chosen]
    yield from (BLANK, Text.assemble(("Tuning", "bold"), title), BLANK)
    yield _table(["trial", "share", "changes to the default"], rows, right=[0, 1])
    yield from train(result)


def _changes(trial: Result, default: Result) -> str:
    from densa.search.sweeping.grid import label

    changed = [name for name in _FLAG_NAMES if repr(trial.get(name)) != repr(default.get(name))]
    return label({_FLAG_NAMES[name]: trial[name] for name in changed}) if changed else "none"
