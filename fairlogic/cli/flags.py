"""A command's flags, made from the declaration of its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field
from pathlib import Path
from typing import Any

import click

from fairlogic.cli.running import run
from fairlogic.options import FilePath, Flag, Names, Options, declared_type
from fairlogic.results.base import Result


class _Path(click.ParamType[Path]):
    """A path as it is typed. What cannot be read or written is reported by the command, with its cause."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "":
            self.fail("it is empty", param, ctx)
        if value == "-" or str(value).startswith("--"):
            self.fail(f"{value} is no path; for a file of that name, write ./{value}", param, ctx)
        return Path(value)


PATH = _Path()
with_json = click.option("--json", is_flag=True, help="Print one JSON document.")

_NAMED_MODELS = Mapping[str, object] | None
_LISTS = (Names, Sequence[str], _NAMED_MODELS)
# Any other option is typed as text.
_TYPED_AS: dict[Any, Any] = {
    FilePath: PATH,
    FilePath | None: PATH,
    int: int,
    int | None: int,
    float: float,
    float | None: float,
}


def with_flags(
    declared: type[Options], call: Callable[..., Result], has_rule_file: bool
) -> Callable[..., None]:
    """The function that Click runs for a command. `call` gets its options as keyword arguments."""
    # The command's own flags come before those that it shares.
    flags = sorted(declared.flags(), key=lambda pair: pair[0].name not in declared.__annotations__)

    def command(json: bool, **typed: Any) -> None:
        given = {name: value for name, value in typed.items() if value not in (None, ())}
        for option, _ in flags:
            if declared_type(option) == _NAMED_MODELS and option.name in given:
                given[option.name] = _by_name(given[option.name])
        run(lambda progress: call(**given, progress=progress), json)

    command.__doc__ = declared.__doc__
    offers = [*(_offer(option, flag) for option, flag in flags), with_json]
    if has_rule_file:
        offers.insert(0, click.argument("rule_file", type=PATH, help="A .fl file, or a PSL program."))
    # Decorators apply from the last to the first.
    for offer in reversed(offers):
        offer(command)
    return command


def _offer(option: Field[Any], flag: Flag) -> Callable[[Callable[..., None]], object]:
    """The decorator that gives a command one flag or argument."""
    kind = declared_type(option)
    is_required = flag.is_required or option.default is MISSING
    settings: dict[str, Any] = {"help": flag.help, "required": is_required, "type": _TYPED_AS.get(kind, str)}
    if flag.is_argument:
        return click.argument(option.name, nargs=-1 if kind in _LISTS else 1, **settings)
    spelling = f"--{option.name.replace('_', '-')}"
    if kind is bool:
        return click.option(spelling, is_flag=True, help=flag.help)
    if kind == bool | None:
        return click.option(f"{spelling}/--no-{spelling[2:]}", default=None, help=flag.help)
    if kind in _LISTS:
        # Each use gives one value, which reads better in the singular.
        spellings = dict.fromkeys([spelling, spelling.removesuffix("s")])
        return click.option(*spellings, multiple=True, **settings)
    if not is_required:
        settings["default"] = option.default
    return click.option(spelling, **settings)


def _by_name(models: Sequence[str]) -> dict[str, str]:
    """Each model under its path, and one that is given again under its place too."""
    return {
        f"{model} ({place + 1})" if model in models[:place] else model: model
        for place, model in enumerate(models)
    }
