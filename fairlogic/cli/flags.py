"""A command's flags, made from the declaration of its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer

from fairlogic.cli.running import run
from fairlogic.options import FilePath, Flag, Names, Options, declared_type
from fairlogic.results.base import Result

RuleFile = Annotated[
    Path, typer.Argument(metavar="RULE_FILE", help="A .fl file, or a PSL program.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

_NAMED_MODELS = Mapping[str, object] | None
# What is typed in place of a value that only Python can give.
_TYPED_AS: dict[Any, Any] = {
    object: str,
    FilePath: Path,
    FilePath | None: Path,
    float | str | None: str,
    Names: list[str],
    Sequence[str]: list[str],
    _NAMED_MODELS: list[str],
}


def with_flags(
    declared: type[Options], call: Callable[..., Result], has_rule_file: bool
) -> Callable[..., None]:
    """The function that Typer runs for a command. `call` gets its options as keyword arguments."""
    # The command's own flags come before those that it shares.
    flags = sorted(declared.flags(), key=lambda pair: pair[0].name not in declared.__annotations__)

    def command(json: bool, **typed: Any) -> None:
        given = {name: value for name, value in typed.items() if value is not None}
        for option, _ in flags:
            if declared_type(option) == _NAMED_MODELS and option.name in given:
                given[option.name] = _by_name(given[option.name])
        run(lambda progress: call(**given, progress=progress), json)

    parameters = (
        [Parameter("rule_file", Parameter.KEYWORD_ONLY, annotation=RuleFile)] if has_rule_file else []
    )
    parameters += (_parameter(option, flag) for option, flag in flags)
    parameters.append(Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=Json))
    vars(command)["__signature__"] = Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = declared.__doc__
    return command


def _parameter(option: Field[Any], flag: Flag) -> Parameter:
    kind = _TYPED_AS.get(declared_type(option), declared_type(option))
    default = None if option.default == () else option.default
    if flag.is_required or default is MISSING:
        default = Parameter.empty
    if flag.is_argument:
        offer = typer.Argument(help=flag.help, show_default=False)
    else:
        offer = typer.Option(*_spellings(option, kind), help=flag.help)
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, offer])


def _spellings(option: Field[Any], kind: Any) -> list[str]:
    name = option.name.replace("_", "-")
    if kind == bool | None:
        return [f"--{name}/--no-{name}"]
    if kind == list[str] and name.endswith("s"):
        # Each use gives one value, which reads better in the singular.
        return [f"--{name}", f"--{name.removesuffix('s')}"]
    return [f"--{name}"]


def _by_name(models: list[str]) -> dict[str, str]:
    """Each model under its path, and one that is given again under its place too."""
    return {
        f"{model} ({place + 1})" if model in models[:place] else model: model
        for place, model in enumerate(models)
    }
