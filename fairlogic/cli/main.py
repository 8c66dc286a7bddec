"""The commands. Those that Python has too take their flags from `fairlogic.options`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import fairlogic
from fairlogic import options
from fairlogic.cli.flags import PATH, with_flags, with_json
from fairlogic.cli.parsing import Commands
from fairlogic.cli.running import refuse, run
from fairlogic.language.diagnostics import missing_package
from fairlogic.loading.request import Request
from fairlogic.policy import load, recheck
from fairlogic.render.junit import reporting_errors
from fairlogic.results.base import Result

# The commands that are methods of `Policy`, in the order of the help.
METHODS: dict[str, type[options.Options]] = {
    "check": options.CheckOptions,
    "report": options.ReportOptions,
    "test": options.ProtectionOptions,
    "predict": options.PredictOptions,
    "infer": options.InferOptions,
    "explain": options.ExplainOptions,
    "compare": options.CompareOptions,
    "learn": options.LearnOptions,
    "export": options.ExportOptions,
    "mine": options.MineOptions,
    "search": options.SearchOptions,
    "repair": options.RepairOptions,
    "verify": options.VerifyOptions,
    "certify": options.CertifyOptions,
}


@click.group(cls=Commands, context_settings={"max_content_width": 110, "show_default": True})
@click.version_option(fairlogic.__version__, message="fairlogic %(version)s", help="Print the version.")
def app() -> None:
    """Fairness policy as code. Exit status: 0 pass or done, 1 fail, 2 bad input, 3 inconclusive."""


def _call_method(name: str, rule_file: Path, **arguments: Any) -> Result:
    # A file that does not parse still leaves a report for `--junit`.
    with reporting_errors(arguments.get("junit"), str(rule_file)):
        policy = load(rule_file)
    result: Result = getattr(policy, name)(**arguments)
    return result


def _call_ll144(**arguments: Any) -> Result:
    from fairlogic.commands.ll144 import ll144

    audit = options.BiasAuditOptions(**arguments)
    return ll144(Request.of(audit), audit)


for _name, _declared in METHODS.items():
    _command = with_flags(_declared, partial(_call_method, _name), has_rule_file=True)
    app.command(_name)(_command)
app.command("recheck")(with_flags(options.RecheckOptions, recheck, has_rule_file=False))
app.command("ll144")(with_flags(options.BiasAuditOptions, _call_ll144, has_rule_file=False))


@app.command()
@click.argument("data", type=PATH, help="A table.")
@click.option("--out", type=PATH, default="policy.fl", help="The rule file to write.")
@with_json
def init(data: Path, out: Path, json: bool) -> None:
    """Write a commented first policy from a table's columns."""
    from fairlogic.editing import starter

    run(lambda _: starter.start(data, out), json)


@app.command()
@click.argument("files", type=PATH, nargs=-1, required=True, help="Rule files, or folders of them.")
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
@with_json
def fmt(files: tuple[Path, ...], check: bool, json: bool) -> None:
    """Lay rule files out in the usual way, keeping their comments."""
    from fairlogic.editing import formatter

    run(lambda _: formatter.format_files(list(files), check), json)


@app.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def lsp() -> None:
    """Serve an editor over standard input and output."""
    if find_spec("pygls") is None:
        refuse(missing_package("pygls", "lsp"), as_json=False)
    from fairlogic.editing.server import serve

    serve()


@app.command()
@click.option("--out", type=PATH, default="fairlogic-demo", help="The folder to leave the files in.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same output.")
@with_json
def demo(out: Path, seed: int, json: bool) -> None:
    """Take the tour: a rule model fails its policy, is solved under it, and passes."""
    from fairlogic.cli.demo import tour

    run(lambda progress: tour(out, seed, progress), json)
