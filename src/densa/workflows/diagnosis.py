"""A run's diagnosis, for someone who sets options by flags."""

from typing import Any

from densa.analysis.diagnosis import diagnose
from densa.analysis.diagnosis.advice import as_arguments
from densa.workflows.options.common import PARAMETERS
from densa.workflows.options.parsing import flag


def diagnosis_with_flags(estimator: Any) -> dict[str, Any]:
    """`Diagnosis.to_dict`, with `--lr 0.1` in the advice where Python users read `learning_rate_init=0.1`."""
    diagnosis = diagnose(estimator)
    change, advice = diagnosis.change, diagnosis.advice
    flags = [
        f"{flag(name)} {_typed(change[parameter])}" for name, parameter in PARAMETERS.items() if parameter in change
    ]
    return diagnosis.to_dict() | {"advice": advice.replace(as_arguments(change), " ".join(flags)) if flags else advice}


def _typed(value: Any) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
