"""Lets a command take a whole class of options as one argument, where Typer wants a parameter for each flag."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from densa.workflows.options.parsing import Option, flag, options_of

Command = Callable[..., None]

_FLAGS: dict[str, str] = {}
"""The flag of every option that a command has declared, by the library's name for it."""


def as_flag(name: str, value: object) -> str | None:
    """Spell an argument of the library as its flag, followed by any value. None if it has no flag."""
    if (found := _FLAGS.get(name)) is None or value is None or value is True:
        return found
    if value is False:
        return f"no {found}"
    return f"{found} {'x'.join(map(str, value)) or 'none' if isinstance(value, tuple | list) else value}"


def with_option_groups(command: Command) -> Command:
    """Spread each argument whose type is a class from `densa.workflows.options` into flags, and gather them again."""
    own = inspect.signature(command).parameters
    groups = {name: parameter.annotation for name, parameter in own.items() if is_dataclass(parameter.annotation)}
    parameters = []
    for name, parameter in own.items():
        if name in groups:
            options = options_of(groups[name])
            _FLAGS.update({option.parameter or key: flag(key) for key, option in options.items()})
            parameters += [_parameter(item.name, options[item.name], item.default) for item in fields(groups[name])]
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @wraps(command)
    def run(**given: Any) -> None:
        gathered = {name: _gather(group, given) for name, group in groups.items()}
        command(**given, **gathered)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(name: str, option: Option, default: Any) -> inspect.Parameter:
    declared, form = flag(name), option.form
    kind: Any = (list[str] | None if form.repeats else str | None) if form else bool | None
    if form is None and default is None:
        declared += "/" + flag(f"no_{name}")
    info = typer.Option(
        declared,
        help=option.help,
        metavar=form.metavar if form else None,
        rich_help_panel=option.section,
        show_default=False,
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info])


def _gather(group: Any, given: dict[str, Any]) -> Any:
    """Takes the group's flags out of `given`."""
    values = {}
    for name, option in options_of(group).items():
        value = given.pop(name)
        if isinstance(value, list | tuple):
            value = sum((option.parse(name, text) for text in value), ()) or None
        values[name] = option.parse(name, value) if isinstance(value, str) else value
    return group(**values)
