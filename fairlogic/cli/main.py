"""The commands and their flags."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import fairlogic
from fairlogic.cli.running import run
from fairlogic.language.diagnostics import InputError
from fairlogic.loading.request import Request, run_context
from fairlogic.options import (
    CertifyOptions,
    ExplainOptions,
    LearnOptions,
    MineOptions,
    RepairOptions,
    SearchOptions,
    VerifyOptions,
)
from fairlogic.policy import Policy, load
from fairlogic.render.junit import reporting_errors, write_error_report

app = typer.Typer(
    help="Fairness policy as code. Exit status: 0 pass or done, 1 fail, 2 bad input, 3 inconclusive.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

RuleFile = Annotated[
    Path, typer.Argument(metavar="RULE_FILE", help="A .fl file, or a PSL program.", show_default=False)
]
Data = Annotated[Path | None, typer.Option(help="A table or PSL data file, in place of the file's own.")]
Model = Annotated[str | None, typer.Option(help="A model, in place of the rule file's own.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same output.")]
Seconds = Annotated[float | None, typer.Option(help="Stop after this long.")]
Trust = Annotated[bool, typer.Option("--trust", help="Load a pickle or module:name, which can run any code.")]
MaxGroundRules = Annotated[int | None, typer.Option(help="Refuse a rule with more groundings than this.")]
Attributes = Annotated[
    list[str] | None, typer.Option("--attribute", help="A column to change, in place of all sensitive ones.")
]
Table = Annotated[Path, typer.Argument(metavar="DATA", help="A table.", show_default=False)]
Folder = Annotated[Path, typer.Option(help="The folder to write the certificate in.")]
Origin = Annotated[str | None, typer.Option(help="Where the data comes from, to be stated on the pages.")]
Period = Annotated[str | None, typer.Option(help="The time that the data covers, to be stated on the pages.")]
MinCell = Annotated[int, typer.Option(help="The pages show nothing of a group with fewer people than this.")]
SigningKey = Annotated[Path | None, typer.Option(help="A private key, in PEM, to sign the certificate with.")]
Cluster = Annotated[str | None, typer.Option(help="A Dask scheduler's address, or local to start one.")]
GroupAware = Annotated[
    bool, typer.Option("--group-aware", help="Let it use the sensitive attributes and what reveals them.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def _load_for_check(rule_file: Path, junit: Path | None) -> Policy:
    """The policy. A file that does not parse still leaves a report for `--junit`."""
    with reporting_errors(junit, str(rule_file)):
        return load(rule_file)


class _CheckCommand(TyperCommand):
    """`check`, which leaves an error report for `--junit` even if another of its flags is wrong."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        reports = [value for flag, value in pairwise(args) if flag == "--junit" and not value.startswith("-")]
        reports += [flag.removeprefix("--junit=") for flag in args if flag.startswith("--junit=")]
        try:
            return super().parse_args(ctx, args)
        except typer.Exit:
            # This is `--help`, which is no mistake.
            raise
        except Exception as failure:
            if reports:
                with suppress(InputError):
                    write_error_report(Path(reports[-1]), "fairlogic check", "bad input", str(failure))
            raise


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fairlogic {fairlogic.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(cls=_CheckCommand)
def check(
    rule_file: RuleFile,
    data: Data = None,
    model: Model = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    junit: Annotated[Path | None, typer.Option(help="Also write a JUnit XML report to this file.")] = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Judge every `require` line."""
    run(
        lambda progress: _load_for_check(rule_file, junit).check(
            data=data,
            model=model,
            seed=seed,
            seconds=seconds,
            trust=trust,
            junit=junit,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def report(
    rule_file: RuleFile,
    data: Data = None,
    model: Model = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Show the figures of the `report` lines, with no verdict."""
    run(
        lambda progress: load(rule_file).report(
            data=data,
            model=model,
            seed=seed,
            seconds=seconds,
            trust=trust,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def predict(
    rule_file: RuleFile,
    out: Annotated[Path, typer.Option(help="The CSV or Parquet file to write.")],
    data: Data = None,
    model: Model = None,
    reasons: Annotated[
        bool | None, typer.Option(help="Give each refusal's reasons. By default, unless they are very many.")
    ] = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Score each row by the rules or the model alone."""
    run(
        lambda progress: load(rule_file).predict(
            out=out,
            reasons=reasons,
            data=data,
            model=model,
            seed=seed,
            seconds=seconds,
            trust=trust,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def infer(
    rule_file: RuleFile,
    out: Annotated[Path | None, typer.Option(help="The folder to write the results in.")] = None,
    data: Data = None,
    model: Model = None,
    psl_output: Annotated[
        bool, typer.Option("--psl-output", help="Also write PSL's NAME.txt files.")
    ] = False,
    solver: Annotated[str, typer.Option(help="admm, or cvxpy as a reference.")] = "admm",
    max_iterations: Annotated[int | None, typer.Option(help="Stop the solver after this many.")] = None,
    max_ground_rules: MaxGroundRules = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    json: Json = False,
) -> None:
    """Decide all rows jointly, under the `require` lines. Also runs a PSL config."""
    run(
        lambda progress: load(rule_file).infer(
            out=out,
            data=data,
            model=model,
            psl_output=psl_output,
            solver=solver,
            max_iterations=max_iterations,
            max_ground_rules=max_ground_rules,
            seed=seed,
            seconds=seconds,
            progress=progress,
        ),
        json,
    )


@app.command()
def explain(
    rule_file: RuleFile,
    atoms: Annotated[list[str] | None, typer.Argument(help="Targets, such as 'Accept(paper1)'.")] = None,
    data: Data = None,
    model: Model = None,
    top: Annotated[
        int, typer.Option(min=1, help="How many ground rules to show each way.")
    ] = ExplainOptions.top,
    plot: Annotated[Path | None, typer.Option(help="Plot the proxies and drivers in this file.")] = None,
    max_ground_rules: MaxGroundRules = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Show a model's proxies and what drives each failing gap; for rules, their costs and pushes too."""
    run(
        lambda progress: load(rule_file).explain(
            atoms=atoms or (),
            data=data,
            model=model,
            top=top,
            plot=plot,
            max_ground_rules=max_ground_rules,
            seed=seed,
            seconds=seconds,
            trust=trust,
            progress=progress,
        ),
        json,
    )


@app.command()
def compare(
    rule_file: RuleFile,
    models: Annotated[list[str], typer.Argument(help="Two models or more.", show_default=False)],
    data: Data = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Check several models under one policy, and set each against the first."""
    run(
        lambda progress: load(rule_file).compare(
            data=data, models=_by_name(models), seed=seed, seconds=seconds, trust=trust, progress=progress
        ),
        json,
    )


def _by_name(models: list[str]) -> dict[str, str]:
    """Each model under its path, and one that is given again under its place too."""
    return {
        f"{model} ({place + 1})" if model in models[:place] else model: model
        for place, model in enumerate(models)
    }


@app.command()
def learn(
    rule_file: RuleFile,
    out: Annotated[Path, typer.Option(help="The rule file to write.")],
    data: Data = None,
    weights_only: Annotated[
        bool, typer.Option("--weights-only", help="Keep the rules; learn their weights.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(help="actor-critic, greedy or random; for weights, loss or perceptron.")
    ] = None,
    max_rules: Annotated[
        int, typer.Option(help="The most rules, the prior included.")
    ] = LearnOptions.max_rules,
    evaluations: Annotated[int | None, typer.Option(help="How many rule lists to try.")] = None,
    workers: Annotated[int, typer.Option(help="With more than 1, runs differ.")] = LearnOptions.workers,
    frontier: Annotated[
        Path | None, typer.Option(help="Plot accuracy against fairness in this file.")
    ] = None,
    joint: Annotated[bool, typer.Option("--joint", help="Let `infer` meet the requirements.")] = False,
    group_aware: GroupAware = False,
    reward: Annotated[
        str, typer.Option(help="What the search maximises: fit or likelihood.")
    ] = LearnOptions.reward,
    max_ground_rules: MaxGroundRules = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Learn a few rules that meet the policy, and write a complete program."""
    run(
        lambda progress: load(rule_file).learn(
            out=out,
            data=data,
            weights_only=weights_only,
            method=method,
            max_rules=max_rules,
            evaluations=evaluations,
            workers=workers,
            frontier=frontier,
            joint=joint,
            group_aware=group_aware,
            reward=reward,
            max_ground_rules=max_ground_rules,
            seed=seed,
            seconds=seconds,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def export(
    rule_file: RuleFile,
    to: Annotated[str, typer.Option(help="points, sql or python.")],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    data: Data = None,
    model: Model = None,
    json: Json = False,
) -> None:
    """Write a table's rule model as a points card, an SQL query or a Python function."""
    run(
        lambda progress: load(rule_file).export(to=to, out=out, data=data, model=model, progress=progress),
        json,
    )


@app.command()
def mine(
    rule_file: RuleFile,
    data: Data = None,
    model: Model = None,
    top: Annotated[int, typer.Option(help="How many groups to show.")] = MineOptions.top,
    support: Annotated[str | None, typer.Option(help="The least share of the rows, such as 5%.")] = None,
    depth: Annotated[int | None, typer.Option(help="The most attributes in a group.")] = None,
    measure: Annotated[str, typer.Option(help="What to rank the group g by.")] = MineOptions.measure,
    over: Annotated[str, typer.Option(help="rows, or samples for TestSGD's procedure.")] = MineOptions.over,
    plot: Annotated[Path | None, typer.Option(help="Plot the groups in this file.")] = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Find the subgroups that are treated most differently."""
    run(
        lambda progress: load(rule_file).mine(
            data=data,
            model=model,
            top=top,
            support=support,
            depth=depth,
            measure=measure,
            over=over,
            plot=plot,
            seed=seed,
            seconds=seconds,
            trust=trust,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def search(
    rule_file: RuleFile,
    data: Data = None,
    model: Model = None,
    method: Annotated[
        str, typer.Option(help="frontier, maft, random, aequitas, aequitas-semi or aequitas-random.")
    ] = SearchOptions.method,
    queries: Annotated[int | None, typer.Option(help="Stop after sending the model this many rows.")] = None,
    finds: Annotated[int | None, typer.Option(help="Stop after finding this many.")] = None,
    attributes: Attributes = None,
    by: Annotated[float | None, typer.Option(help="Look for scores that move by more than this.")] = None,
    direction_offset: Annotated[
        float | None, typer.Option(help="How fast Aequitas learns a direction.")
    ] = None,
    column_offset: Annotated[float | None, typer.Option(help="How fast Aequitas learns a column.")] = None,
    gradient_step: Annotated[float | None, typer.Option(help="MAFT's h, in steps of a column.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write every find to this CSV or Parquet file.")] = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Find inputs whose decision depends on a sensitive attribute."""
    run(
        lambda progress: load(rule_file).search(
            data=data,
            model=model,
            method=method,
            queries=queries,
            finds=finds,
            attributes=attributes or (),
            by=by,
            direction_offset=direction_offset,
            column_offset=column_offset,
            gradient_step=gradient_step,
            out=out,
            seed=seed,
            seconds=seconds,
            trust=trust,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def repair(
    rule_file: RuleFile,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    data: Data = None,
    model: Model = None,
    method: Annotated[str | None, typer.Option(help="reweigh, copies, aequitas, maft or testsgd.")] = None,
    max_loss: Annotated[float, typer.Option(help="The most accuracy to give up.")] = RepairOptions.max_loss,
    group_aware: GroupAware = False,
    plot: Annotated[Path | None, typer.Option(help="Plot accuracy against fairness in this file.")] = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Train a copy of the model again until the policy holds or stops improving."""
    run(
        lambda progress: load(rule_file).repair(
            out=out,
            data=data,
            model=model,
            method=method,
            max_loss=max_loss,
            group_aware=group_aware,
            plot=plot,
            seed=seed,
            seconds=seconds,
            trust=trust,
            progress=progress,
        ),
        json,
    )


@app.command()
def verify(
    rule_file: RuleFile,
    data: Data = None,
    model: Model = None,
    top: Annotated[int, typer.Option(help="How many conditions to prove.")] = VerifyOptions.top,
    max_length: Annotated[
        int | None,
        typer.Option(help="The most items in a condition. By default 12, and more where that fails."),
    ] = VerifyOptions.max_length,
    effort: Annotated[
        float, typer.Option(help="How much to search; 2 is twice as much.")
    ] = VerifyOptions.effort,
    method: Annotated[
        str, typer.Option(help="cover, or complete for the paper's method.")
    ] = VerifyOptions.method,
    attributes: Attributes = None,
    hard_voting: Annotated[
        bool, typer.Option("--hard-voting", help="Give each tree of a forest one vote.")
    ] = False,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Prove where a model's decision does not depend on the sensitive attributes."""
    run(
        lambda progress: load(rule_file).verify(
            data=data,
            model=model,
            top=top,
            max_length=max_length,
            method=method,
            attributes=attributes or (),
            hard_voting=hard_voting,
            effort=effort,
            seed=seed,
            seconds=seconds,
            trust=trust,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def certify(
    rule_file: RuleFile,
    out: Folder,
    data: Data = None,
    model: Model = None,
    title: Annotated[str, typer.Option(help="The heading of the pages.")] = CertifyOptions.title,
    source: Origin = None,
    period: Period = None,
    owner: Annotated[str | None, typer.Option(help="Who answers for the model or the decisions.")] = None,
    conditions: Annotated[str | None, typer.Option(help="The conditions on which they may be used.")] = None,
    with_rows: Annotated[
        bool, typer.Option("--with-rows", help="Let examples be real people's rows.")
    ] = False,
    joint: Annotated[bool, typer.Option("--joint", help="Certify the decisions that `infer` makes.")] = False,
    alternative: Annotated[
        list[str] | None, typer.Option(help="Another model to show beside it. It may repeat.")
    ] = None,
    min_cell: MinCell = CertifyOptions.min_cell,
    sign: SigningKey = None,
    seed: Seed = 0,
    seconds: Seconds = None,
    trust: Trust = False,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Write a certificate: the verdict, with the subgroups, search and proofs that apply."""
    run(
        lambda progress: load(rule_file).certify(
            out=out,
            data=data,
            model=model,
            title=title,
            source=source,
            period=period,
            owner=owner,
            conditions=conditions,
            with_rows=with_rows,
            joint=joint,
            min_cell=min_cell,
            alternatives={name: name for name in alternative or ()},
            sign=sign,
            seed=seed,
            seconds=seconds,
            trust=trust,
            cluster=cluster,
            progress=progress,
        ),
        json,
    )


@app.command()
def recheck(
    folder: Annotated[Path, typer.Argument(help="A certificate's folder.", show_default=False)],
    data: Data = None,
    model: Model = None,
    signer: Annotated[
        Path | None, typer.Option(help="The public key, in PEM, that must have signed it.")
    ] = None,
    redraw: Annotated[
        Path | None, typer.Option(help="A folder for fresh pages, made from the checked facts.")
    ] = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Compare a certificate's hashes, count its figures again and check its proofs."""
    run(
        lambda progress: fairlogic.recheck(
            folder, data, model, signer=signer, redraw=redraw, trust=trust, progress=progress
        ),
        json,
    )


@app.command()
def ll144(
    data: Table,
    out: Folder,
    sex: Annotated[str | None, typer.Option(help="The column with each person's sex.")] = None,
    race: Annotated[str | None, typer.Option(help="The column with their race or ethnicity.")] = None,
    hispanic: Annotated[
        str | None, typer.Option(help="The column with their ethnicity, if that is a question of its own.")
    ] = None,
    selected: Annotated[
        list[str] | None, typer.Option(help="COLUMN, or COLUMN=VALUE, for those selected. It may repeat.")
    ] = None,
    not_selected: Annotated[
        list[str] | None,
        typer.Option(help="COLUMN=VALUE, for a value that means not selected. It may repeat."),
    ] = None,
    blanks: Annotated[
        str | None, typer.Option(help="What a blank outcome means: not-selected or left-out.")
    ] = None,
    count_repeats: Annotated[
        bool, typer.Option("--count-repeats", help="Count every row, even if a person has several.")
    ] = False,
    score: Annotated[str | None, typer.Option(help="The column with their score, for scoring rates.")] = None,
    omit_small: Annotated[
        bool, typer.Option("--omit-small", help="No ratio for categories under 2%.")
    ] = False,
    job: Annotated[str | None, typer.Option(help="The column with their job, for tables by job.")] = None,
    sheet: Annotated[list[str] | None, typer.Option(help="A sheet to read. It may repeat.")] = None,
    unknown: Annotated[
        list[str] | None, typer.Option(help="An answer that gives no sex or race. It may repeat.")
    ] = None,
    category: Annotated[
        list[str] | None, typer.Option(help="ANSWER=CATEGORY, to count an answer there. It may repeat.")
    ] = None,
    copies: Annotated[
        str | None, typer.Option(help="The column that says how many people each row stands for.")
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="A cell that stands for no value. It may repeat.")
    ] = None,
    min_cell: MinCell = 0,
    sign: SigningKey = None,
    source: Origin = None,
    period: Period = None,
    json: Json = False,
) -> None:
    """From a spreadsheet to the summary that NYC Local Law 144 asks for."""
    from fairlogic.bias_audit import policy as bias_audit

    asked = bias_audit.Audit(
        sex=sex,
        race=race,
        hispanic=hispanic,
        selected=selected or (),
        not_selected=not_selected or (),
        blanks=blanks,
        count_repeats=count_repeats,
        period=period,
        score=score,
        job=job,
        sheets=sheet or (),
        unknown=unknown or (),
        categories=category or (),
        copies=copies,
        missing=missing or (),
        omit_small=omit_small,
        source=source,
        min_cell=min_cell,
        sign=sign,
    )
    run(lambda progress: bias_audit.summarise(data, asked, out, run_context(progress=progress)), json)


@app.command()
def init(
    data: Table,
    out: Annotated[Path, typer.Option(help="The rule file to write.")] = Path("policy.fl"),
    json: Json = False,
) -> None:
    """Write a commented first policy from a table's columns."""
    from fairlogic.editing import starter

    run(lambda _: starter.start(data, out), json)


@app.command()
def fmt(
    files: Annotated[list[Path], typer.Argument(help="Rule files, or folders of them.", show_default=False)],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit 1 if a file would change.")
    ] = False,
    json: Json = False,
) -> None:
    """Lay rule files out in the usual way, keeping their comments."""
    from fairlogic.editing import formatter

    run(lambda _: formatter.format_files(files, check), json)


@app.command()
def lsp(stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True) -> None:
    """Serve an editor over standard input and output."""
    from fairlogic.editing.server import serve

    serve()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder to leave the files in.")] = Path("fairlogic-demo"),
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same output.")] = 0,
    json: Json = False,
) -> None:
    """Take the tour: a rule model fails its policy, is solved under it, and passes."""
    from fairlogic.cli import demo as tour

    run(lambda progress: tour.demo(out, Request(context=run_context(seed, None, progress))), json)
