"""The tsk-edge command. Each subcommand imports what is heavy only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections import UserDict
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from tsk_edge.cli.output import note, silence, unless_nobody_reads
from tsk_edge.errors import MissingExtraError, TskEdgeError
from tsk_edge.guards import guarded
from tsk_edge.version import __version__

_MODULES = {  # that define the commands, in the order of the help
    "train": "train",
    "compare": "compare",
    "export": "export",
    "predict": "predict",
    "evaluate": "evaluate",
    "simulate": "simulate",
    "inspect": "inspect",
    "explain": "inspect",
    "diff": "diff",
    "drift": "drift",
    "adapt": "adapt",
    "capture": "capture",
    "verify": "board",
    "bench": "board",
    "serve": "board",
}
_NEED_TORCH = "train", "compare", "export"
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _fail(message: object, status: int = 1) -> NoReturn:
    note(f"Error: {' '.join(str(message).split())}")
    sys.exit(status)


class _ImportedOnUse(UserDict[str, Any]):
    """The commands by name, so that one does not wait for the imports of the others."""

    def __getitem__(self, name: str) -> click.Command:
        return getattr(import_module(f"tsk_edge.cli.{self.data[name]}"), name)


class _Commands(click.Group):
    """Turns whatever is wrong with the input into one line and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @guarded
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                result = super().invoke(ctx)
            with unless_nobody_reads(sys.stdout):
                sys.stdout.flush()
            return result
        except OSError as error:
            if error.filename is None:
                silence(sys.stdout)
            _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
        except KeyboardInterrupt:
            _fail("interrupted", 130)

    def main(self, args: Sequence[str] | None = None, prog_name: str | None = None, **extra: Any) -> Any:  # type: ignore[override]
        atexit.register(gc.freeze)  # or Python spends half a second on collecting torch's objects as it ends
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        for name in ("stdout", "stderr"):  # a closed one is None, and the next file to be opened would take its place
            if getattr(sys, name) is None:
                setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        # They end the command as Ctrl-C does, so that drafts are dealt with. nohup's choice to ignore one stands.
        endings = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
        for number in endings:
            signal.signal(number, signal.default_int_handler)
        try:
            return super().main(args, prog_name, standalone_mode=False, **extra)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.ClickException as error:
            _fail(error.format_message(), error.exit_code)
        except (TskEdgeError, MissingExtraError) as error:
            _fail(error)
        except MemoryError:
            _fail("there is not enough memory for this input")
        finally:
            for number in endings:
                signal.signal(number, signal.SIG_DFL)


_CONVENTIONS = """Results go to standard output, and progress and warnings to standard error. Bad input gives one line
and a non-zero exit status. A command finishes even if nobody reads its reports, so 0 means that the output exists.

An output takes its name only when it is whole. It never replaces an input, a read-only file or data: only an earlier
output or, for a model or a report, a file with its usual suffix. `-o /dev/stdout` adds to wherever that leads."""


@click.group(
    cls=_Commands,
    commands=_ImportedOnUse(_MODULES),
    epilog=_CONVENTIONS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="tsk-edge")
@click.pass_context
def main(context: click.Context) -> None:
    """Train readable fuzzy models, export them, and run them on small CPUs.

    \b
      tsk-edge train data.csv --target quality -o model.pt
      tsk-edge export model.pt
      tsk-edge predict model.onnx data.csv
    """
    if context.invoked_subcommand in _NEED_TORCH:
        # Python would search all of torch's objects for garbage again and again, for a sixth of the start-up.
        young, middle, old = gc.get_threshold()
        gc.set_threshold(young, middle, 50 * old)
        context.call_on_close(lambda: gc.set_threshold(young, middle, old))
