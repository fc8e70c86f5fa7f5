"""Running a command, and turning the way it ends into a message and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import typer

from densa._util.messages import arguments_spelt
from densa._util.signals import Terminated, stopping_gracefully
from densa.cli.commands import app
from densa.cli.flags import as_flag
from densa.errors import DivergenceError, InputError

BAD_INPUT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141


@stopping_gracefully()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run `densa` with these arguments, or with the process's own. Returns the exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(arguments or ["--help"])
    except BrokenPipeError:
        _discard_output()
        return CLOSED_PIPE
    except KeyboardInterrupt as error:
        return _fail(INTERRUPTED, "Interrupted.", error)
    except Terminated as error:
        return _fail(error.args[0], "Stopped.", error)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "densa"
        message = error.format_message()
        return _fail(BAD_INPUT, f"{message}{'' if message.endswith(('.', '?')) else '.'} See {command} --help.", error)
    except (InputError, DivergenceError) as error:
        return _fail(BAD_INPUT, str(error), error)
    except MemoryError as error:
        return _fail(BAD_INPUT, "There is not enough memory. Use fewer rows, or a smaller network.", error)
    except OSError as error:
        _discard_output()
        return _fail(BAD_INPUT, f"{error.filename or 'The output failed'}: {error.strerror or error}.", error)
    return 0


def _run(arguments: list[str]) -> None:
    """Typer's own runner is passed over, since it would end a closed pipe or Ctrl-C in its own way."""
    if "" in arguments:
        raise InputError("One of the arguments is empty. Check that the variables in the command are set.")
    command = typer.main.get_command(app)
    with suppress(typer.Exit), arguments_spelt(as_flag), command.make_context("densa", arguments) as context:
        command.invoke(context)
    sys.stdout.flush()


def _fail(status: int, message: str, error: BaseException) -> int:
    from densa.cli import terminal

    terminal.say("error" if status == BAD_INPUT else "status", " ".join([message, *getattr(error, "__notes__", ())]))
    return status


def _discard_output() -> None:
    """What could not be written would fail again, with a traceback, when Python flushes it on the way out."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
