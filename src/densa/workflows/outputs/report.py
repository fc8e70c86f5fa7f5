"""The file of `--report`: checked before any work, and written after the model is safe."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.models.ensemble import Estimator
from densa.workflows.data.preparing import Prepared
from densa.workflows.diagnosis import diagnosis_with_flags
from densa.workflows.model import Origin
from densa.workflows.options.common import ReportOptions
from densa.workflows.outputs.paths import Output

if TYPE_CHECKING:
    from densa.reporting.page import Page

_SUFFIXES = (".html", ".htm")


class Reporter:
    """Without `--report` it does nothing, and Matplotlib is never imported."""

    def __init__(self, options: ReportOptions) -> None:
        if options.report is None and (options.suspects or options.no_examples):
            raise InputError("--suspects and --no-examples are about a report. Add one: --report report.html.")
        if options.report and options.report.suffix.lower() not in _SUFFIXES:
            raise InputError(f"A report is a web page, so {options.report} would mislead. End the name with .html.")
        self._options = options
        self._file = options.report and Output(options.report.expanduser(), replaces=True, flag="--report")

    @property
    def is_wanted(self) -> bool:
        return self._file is not None

    def refuse_inputs(self, inputs: Iterable[str | Path]) -> None:
        if self._file:
            self._file.refuse_inputs(inputs)

    def after_training(
        self, model: Estimator, prepared: Prepared, source: str, result: dict[str, Any]
    ) -> dict[str, str]:
        """Report on a model that `finish` has saved. Returns what to add to its `result`."""
        if not self._file:
            return {}
        try:
            return self.write(self.of_training(model, prepared, source, result))
        except BaseException as error:
            error.add_note(f"The model is in {result['model']}, but there is no report.")
            raise

    def of_training(self, model: Estimator, prepared: Prepared, source: str, result: dict[str, Any]) -> "Page":
        part, train = result["scored_on"], prepared.train
        data = prepared.test or train if part == "test" else train
        return self.of_data(model, data, part, result[part], source, train)

    def of_data(
        self,
        model: Estimator,
        data: Dataset,
        part: Any,
        scored: dict[str, Any],
        source: str,
        train: Dataset | None = None,
    ) -> "Page":
        from densa.analysis.subject import as_subject
        from densa.reporting.model_report import build
        from densa.reporting.sections import Presentation

        name, target = Path(source).name or "data", Origin.of(model.ensemble_).target
        presentation = Presentation(
            title=f"{target} in {name}" if target else name,
            examples=not self._options.no_examples,
            # A page travels, and a path tells of the user's machine.
            source=_without_folders(scored["on"]) if part == "test" else None,
            is_command=True,
            cautions=scored["cautions"],
            diagnosis=diagnosis_with_flags(model) if model.ensemble_.record.history else None,
        )
        return build(as_subject(model), data, train, part, presentation, refit=self._options.suspects)

    def write(self, page: "Page") -> dict[str, str]:
        assert self._file
        return {"report": str(self._file.write(page.save))}


def _without_folders(name: str) -> str:
    prefix = "the test part of "
    return prefix * name.startswith(prefix) + Path(name.removeprefix(prefix)).name
