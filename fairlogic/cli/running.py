"""Runs one command: progress and errors to standard error, the result to standard output."""

from __future__ import annotations

import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NoReturn

import typer

from fairlogic.editing.edited import Edited
from fairlogic.language.diagnostics import InputError
from fairlogic.workflows.demo import Tour
from fairlogic.workflows.results import FORMAT, InfeasibleError, Result

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_QUIET_SECONDS = 2.0

Tell = Callable[[str], object]


def run(command: Callable[[Tell], Result | Tour | Edited], as_json: bool) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # What a user's model prints must not end up inside the JSON document.
        with _progress() as tell, redirect_stdout(sys.stderr):
            result = command(tell)
    except InputError as failure:
        document = {"format": FORMAT, "errors": [found.to_dict() for found in failure.diagnostics]}
        _stop(str(failure), document if as_json else None, _BAD_INPUT)
    except InfeasibleError as failure:
        _stop(f"fail: {failure}", failure.to_dict() if as_json else None, _FAILED)
    except KeyboardInterrupt:
        _stop("interrupted", None, _INTERRUPTED)
    for found in result.warnings if isinstance(result, Result) else ():
        print(found, file=sys.stderr)
    if as_json:
        _print_json(result.to_dict())
    else:
        from fairlogic.cli.tables import print_result

        print_result(result)
    raise typer.Exit(result.exit_status)


def _print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def _stop(message: str, document: dict[str, Any] | None, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    if document:
        _print_json(document)
    raise typer.Exit(status)


@contextmanager
def _progress() -> Iterator[Tell]:
    """A status line on a terminal; elsewhere, a line every few seconds once the work has got long."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("working") as status:
            yield lambda message: status.update(Text(message))
        return
    last = time.monotonic()

    def tell(message: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            print(message, file=sys.stderr, flush=True)

    yield tell
