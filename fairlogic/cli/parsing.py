"""How a command line is parsed, and what follows from a mistake in it."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from fairlogic.cli.flags import PATH
from fairlogic.cli.running import INTERRUPTED, refuse, report_unforeseen
from fairlogic.language.diagnostics import InputError, error
from fairlogic.render.junit import write_error_report


class _Command(click.Command):
    """One command. A mistake in its flags is bad input like any other, for `--json` and `--junit` too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            rest = super().parse_args(ctx, list(args))
            self._refuse_repeats(ctx, list(args))
        except click.UsageError as failure:
            cause = failure.format_message()
            if self.name == "check" and (report := _report_path(args)):
                with suppress(InputError):
                    write_error_report(report, "fairlogic check", "bad input", cause)
            refuse(error(cause, hint=f"see {ctx.command_path} --help"), "--json" in args)
        return rest

    def _refuse_repeats(self, ctx: click.Context, args: list[str]) -> None:
        """Click would keep the last of two tables or keys, and the verdict would seem to cover both."""
        _, _, given = self.make_parser(ctx).parse_args(args)
        for flag, times in Counter(given).items():
            if times > 1 and flag.type in (click.STRING, PATH) and not flag.multiple:
                ctx.fail(f"Option '{flag.opts[0]}' is given {times} times, but takes one value.")


def _report_path(args: list[str]) -> Path | None:
    reports = [value for flag, value in pairwise(args) if flag == "--junit" and not value.startswith("-")]
    reports += [flag.removeprefix("--junit=") for flag in args if flag.startswith("--junit=")]
    return Path(reports[-1]) if reports else None


class Commands(click.Group):
    """The command `fairlogic`, which hands on to the others."""

    command_class = _Command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # Click would sort them, and cut each sentence to one line.
        with formatter.section("Commands"):
            formatter.write_dl([(name, own.help or "") for name, own in self.commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # Click answers these with the status 1, which here means that a policy fails.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # `main` says so, for an interruption at any stage.
            ctx.exit(INTERRUPTED)
        except (EOFError, BrokenPipeError) as failure:
            ctx.exit(report_unforeseen(failure))
