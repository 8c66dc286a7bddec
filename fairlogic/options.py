"""Each command's options, declared once: its flags and its keyword arguments are both made from these.

A class's docstring is its command's help.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Sized
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, overload

from fairlogic.language.diagnostics import error, listing
from fairlogic.runtime.context import Progress

FilePath = str | os.PathLike[str]
Names = str | Sequence[str]


@dataclass(frozen=True)
class Flag:
    """How an option is offered on the command line, and which values it takes there and in Python."""

    help: str
    # The lowest number that it takes.
    least: int | None = None
    choices: tuple[str, ...] = ()
    # A command must write its result somewhere, where a method can return it.
    is_required: bool = False
    # It is given by its position, with no flag.
    is_argument: bool = False
    # It is free text. Elsewhere an empty value, as from an unset variable, would name a folder or nothing.
    may_be_empty: bool = False


_Data = Annotated[object, Flag("A table, an address or a PSL data file, in place of the file's own.")]
_Model = Annotated[object, Flag("A model, in place of the rule file's own.")]
_Attributes = Annotated[Names, Flag("A column to change, in place of all sensitive ones. It may repeat.")]
_GroupAware = Annotated[bool, Flag("Let it use the sensitive attributes and what reveals them.")]
_CertificateFolder = Annotated[FilePath, Flag("The folder to write the certificate in.")]
_Source = Annotated[
    str | None, Flag("Where the data comes from, to be stated on the pages.", may_be_empty=True)
]
_Period = Annotated[
    str | None, Flag("The time that the data covers, to be stated on the pages.", may_be_empty=True)
]
_MinCell = Annotated[int, Flag("The pages show nothing of a group with fewer people than this.", least=0)]
_Sign = Annotated[FilePath | None, Flag("A private key, in PEM, to sign the certificate with.")]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every command takes. `progress` is called with short messages, and has no flag."""

    progress: Progress | None = None

    @classmethod
    def flags(cls) -> Iterator[tuple[Field[Any], Flag]]:
        """The options that the command line offers."""
        for option in fields(cls):
            for flag in getattr(option.type, "__metadata__", ()):
                yield option, flag

    def validate(self) -> None:
        """Raise for a value that its declaration rules out."""
        if self.progress is not None and not callable(self.progress):
            raise error(f"`progress` must be a function, such as print, not {self.progress!r:.50}")
        for option, flag in self.flags():
            value = getattr(self, option.name)
            if value is None and option.default is None:
                continue
            if not flag.may_be_empty and _has_empty_text(value):
                raise error(f"`{option.name}` is empty", hint="give it a value, or leave it out")
            if flag.choices and value not in flag.choices:
                raise error(
                    f"unknown `{option.name}`: {value}", hint=f"choose one of {listing(flag.choices)}"
                )
            if flag.least is not None:
                _check_number(option, value, flag.least)
            elif kind := _KINDS.get(declared_type(option)):
                description, fits = kind
                if not fits(value):
                    raise error(f"`{option.name}` must be {description}, not {value!r:.50}")


def _has_empty_text(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    values = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(own, str) and not own for own in values)


def _is_switch(value: object) -> bool:
    """Text is refused, since "false" would count as true."""
    return value is None or (not isinstance(value, Sized) and value in (True, False))


def _are_names(value: object) -> bool:
    return isinstance(value, Collection) and all(isinstance(name, str) for name in value)


# What Python may give for each declared type. Paths, data and models are checked where they are opened.
_KINDS: dict[Any, tuple[str, Callable[[object], bool]]] = {
    declared: (description, fits)
    for types, description, fits in [
        ((bool, bool | None), "True or False", _is_switch),
        ((float, float | None), "a number", lambda value: isinstance(value, Real)),
        ((str, str | None), "text", lambda value: isinstance(value, str)),
        ((Names, Sequence[str]), "a name or a list of names", _are_names),
    ]
    for declared in types
}


def _check_number(option: Field[Any], value: Any, least: int) -> None:
    is_whole = declared_type(option) in (int, int | None)
    is_number = isinstance(value, Integral if is_whole else Real) and not isinstance(value, bool)
    if not is_number or not value >= least:
        kind = "a whole number" if is_whole else "a number"
        raise error(f"`{option.name}` must be {kind}, {least} or more, not {value!r:.50}")


def declared_type(option: Field[Any]) -> Any:
    """An option's type in Python."""
    return getattr(option.type, "__origin__", option.type)


@overload
def as_path(given: FilePath) -> Path: ...
@overload
def as_path(given: FilePath | None) -> Path | None: ...
def as_path(given: FilePath | None) -> Path | None:
    """The path in an option, if one was given."""
    if not isinstance(given, str | os.PathLike | None):
        raise error(f"a path must be text or a Path, not {given!r:.50}")
    return None if given is None else Path(given)


def as_list(given: Names) -> list[str]:
    """The names in an option that takes one or several."""
    return [given] if isinstance(given, str) else list(given)


@dataclass(frozen=True)
class OnData(Options):
    data: _Data = None
    table: Annotated[str | None, Flag("The table to read from a database.")] = field(
        default=None, kw_only=True
    )


@dataclass(frozen=True)
class OnModel(OnData):
    model: _Model = None


@dataclass(frozen=True, kw_only=True)
class Seeded(Options):
    seed: Annotated[int, Flag("The same seed gives the same output.", least=0)] = 0


@dataclass(frozen=True, kw_only=True)
class Timed(Options):
    seconds: Annotated[float | None, Flag("Stop after this long.", least=0)] = None


@dataclass(frozen=True, kw_only=True)
class Trusting(Options):
    trust: Annotated[
        bool,
        Flag("Load a model that can run code, and reach a database or an endpoint that the rule file names."),
    ] = False


@dataclass(frozen=True, kw_only=True)
class Calling(Options):
    answers: Annotated[
        FilePath | None, Flag("Keep an endpoint's answers in this file, and ask none twice.")
    ] = None
    max_calls: Annotated[int, Flag("Stop before making more calls to an endpoint than this.", least=0)] = 5000


@dataclass(frozen=True, kw_only=True)
class Clustered(Options):
    cluster: Annotated[object, Flag("A Dask scheduler's address, or local to start one.")] = None


@dataclass(frozen=True, kw_only=True)
class Grounded(Options):
    max_ground_rules: Annotated[
        int | None, Flag("Refuse a rule with more groundings than this.", least=0)
    ] = None


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Clustered, Calling, Trusting, Timed, Seeded, OnModel):
    """Judge every `require` line."""

    junit: Annotated[FilePath | None, Flag("Also write a JUnit XML report to this file.")] = None


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Clustered, Calling, Trusting, Timed, Seeded, OnModel):
    """Show the figures of the `report` lines, with no verdict."""


@dataclass(frozen=True, kw_only=True)
class ProtectionOptions(Calling, Trusting, Seeded, OnModel):
    """Test the policy itself: how much could each group lose before a line fails?"""

    against: Annotated[object, Flag("An earlier rule file. It is a failure if that one notices more.")] = None


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Clustered, Calling, Trusting, Timed, Seeded, OnModel):
    """Score each row by the rules or the model alone."""

    out: Annotated[FilePath | None, Flag("The CSV or Parquet file to write.", is_required=True)] = None
    reasons: Annotated[
        bool | None, Flag("Give each refusal's reasons. By default, unless they are very many.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class GroundOptions(Grounded, Trusting, Seeded, OnModel):
    """Read the data and ground the rules."""


@dataclass(frozen=True, kw_only=True)
class InferOptions(Grounded, Trusting, Timed, Seeded, OnModel):
    """Decide all rows jointly, under the `require` lines. Also runs a PSL config."""

    out: Annotated[FilePath | None, Flag("The folder to write the results in.")] = None
    psl_output: Annotated[bool, Flag("Also write PSL's NAME.txt files.")] = False
    solver: Annotated[str, Flag("admm, or cvxpy as a reference.", choices=("admm", "cvxpy"))] = "admm"
    max_iterations: Annotated[int | None, Flag("Stop the solver after this many.", least=0)] = None


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(Grounded, Trusting, Timed, Seeded, OnModel):
    """Show a model's proxies and what drives each failing gap; for rules, their costs and pushes too."""

    atoms: Annotated[Names, Flag("Targets, such as 'Accept(paper1)'.", is_argument=True)] = ()
    top: Annotated[int, Flag("How many ground rules to show each way.", least=1)] = 10
    plot: Annotated[FilePath | None, Flag("Plot the proxies and drivers in this file.")] = None


@dataclass(frozen=True)
class CompareOptions(Calling, Trusting, Timed, Seeded, OnData):
    """Check several models under one policy, and set each against the first."""

    models: Annotated[
        Mapping[str, object] | None, Flag("Two models or more.", is_argument=True, is_required=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class LearnOptions(Grounded, Trusting, Timed, Seeded, OnData):
    """Learn a few rules that meet the policy, and write a complete program."""

    out: Annotated[FilePath | None, Flag("The rule file to write.", is_required=True)] = None
    weights_only: Annotated[bool, Flag("Keep the rules; learn their weights.")] = False
    method: Annotated[
        str | None,
        Flag("annealing, actor-critic, hill-climbing, greedy or random; for weights, loss or perceptron."),
    ] = None
    max_rules: Annotated[int, Flag("The most rules, the prior included.", least=1)] = 10
    max_literals: Annotated[
        int | None, Flag("The most tests in a rule, up to 4; 1 gives a classic scorecard.", least=1)
    ] = None
    evaluations: Annotated[int | None, Flag("How many rule lists to try.", least=0)] = None
    workers: Annotated[int, Flag("How many threads search.", least=1)] = 1
    frontier: Annotated[FilePath | None, Flag("Plot accuracy against fairness in this file.")] = None
    joint: Annotated[bool, Flag("Let `infer` meet the requirements.")] = False
    group_aware: _GroupAware = False
    reward: Annotated[
        str, Flag("What the search maximises: fit or likelihood.", choices=("fit", "likelihood"))
    ] = "fit"


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Trusting, OnModel):
    """Write a table's rule model as a points card, an SQL query, a Python function or PMML."""

    to: Annotated[str, Flag("points, sql, python or pmml.")]
    out: Annotated[FilePath | None, Flag("The file to write.", is_required=True)] = None
    reason: Annotated[
        Sequence[str], Flag("COLUMN=WORDS, the reason that PMML gives for it. It may repeat.")
    ] = ()


@dataclass(frozen=True, kw_only=True)
class MineOptions(Clustered, Calling, Trusting, Timed, Seeded, OnModel):
    """Find the subgroups that are treated most differently."""

    top: Annotated[int, Flag("How many groups to show.", least=1)] = 10
    support: Annotated[float | str | None, Flag("The least share of the rows, such as 5%.")] = None
    depth: Annotated[int | None, Flag("The most attributes in a group.", least=1)] = None
    measure: Annotated[str, Flag("What to rank the group g by.")] = "parity_gap(g)"
    over: Annotated[str, Flag("rows, or samples for TestSGD's procedure.", choices=("rows", "samples"))] = (
        "rows"
    )
    plot: Annotated[FilePath | None, Flag("Plot the groups in this file.")] = None


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Clustered, Trusting, Timed, Seeded, OnModel):
    """Find inputs whose decision depends on a sensitive attribute."""

    method: Annotated[str, Flag("frontier, maft, random, aequitas, aequitas-semi or aequitas-random.")] = (
        "frontier"
    )
    queries: Annotated[int | None, Flag("Stop after sending the model this many rows.", least=1)] = None
    finds: Annotated[int | None, Flag("Stop after finding this many.", least=1)] = None
    attributes: _Attributes = ()
    by: Annotated[float | None, Flag("Look for scores that move by more than this.")] = None
    direction_offset: Annotated[float | None, Flag("How fast Aequitas learns a direction.")] = None
    column_offset: Annotated[float | None, Flag("How fast Aequitas learns a column.")] = None
    gradient_step: Annotated[float | None, Flag("MAFT's h, in steps of a column.")] = None
    out: Annotated[FilePath | None, Flag("Write every find to this CSV or Parquet file.")] = None


@dataclass(frozen=True, kw_only=True)
class RepairOptions(Trusting, Timed, Seeded, OnModel):
    """Train a copy of the model again until the policy holds or stops improving."""

    out: Annotated[FilePath | None, Flag("The model file to write.", is_required=True)] = None
    method: Annotated[str | None, Flag("reweigh, copies, aequitas, maft or testsgd.")] = None
    max_loss: Annotated[float, Flag("The most accuracy to give up.", least=0)] = 0.02
    group_aware: _GroupAware = False
    plot: Annotated[FilePath | None, Flag("Plot accuracy against fairness in this file.")] = None


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Trusting, Timed, Seeded, OnModel):
    """Prove where a model's decision does not depend on the sensitive attributes."""

    top: Annotated[int, Flag("How many conditions to prove.", least=0)] = 20
    max_length: Annotated[
        int | None, Flag("The most items in a condition. By default 12, and more where that fails.", least=1)
    ] = None
    effort: Annotated[float, Flag("How much to search; 2 is twice as much.")] = 1.0
    method: Annotated[
        str, Flag("cover, or complete for the paper's method.", choices=("cover", "complete"))
    ] = "cover"
    attributes: _Attributes = ()
    hard_voting: Annotated[bool, Flag("Give each tree of a forest one vote.")] = False


@dataclass(frozen=True, kw_only=True)
class CertifyOptions(Clustered, Calling, Trusting, Timed, Seeded, OnModel):
    """Write a certificate: the verdict, with the subgroups, search and proofs that apply."""

    out: _CertificateFolder
    title: Annotated[str, Flag("The heading of the pages.", may_be_empty=True)] = "Fairness certificate"
    source: _Source = None
    period: _Period = None
    owner: Annotated[str | None, Flag("Who answers for the model or the decisions.", may_be_empty=True)] = (
        None
    )
    conditions: Annotated[
        str | None, Flag("The conditions on which they may be used.", may_be_empty=True)
    ] = None
    with_rows: Annotated[bool, Flag("Let examples be real people's rows.")] = False
    joint: Annotated[bool, Flag("Certify the decisions that `infer` makes.")] = False
    alternatives: Annotated[
        Mapping[str, object] | None, Flag("Another model to show beside it. It may repeat.")
    ] = None
    min_cell: _MinCell = 5
    sign: _Sign = None


@dataclass(frozen=True)
class _OnCertificate(Options):
    certificate: Annotated[FilePath, Flag("A certificate's folder.", is_argument=True)]


@dataclass(frozen=True, kw_only=True)
class RecheckOptions(Calling, Trusting, OnModel, _OnCertificate):
    """Compare a certificate's hashes, count its figures again and check its proofs."""

    signer: Annotated[FilePath | None, Flag("The public key, in PEM, that must have signed it.")] = None
    redraw: Annotated[FilePath | None, Flag("A folder for fresh pages, made from the checked facts.")] = None


@dataclass(frozen=True, kw_only=True)
class BiasAuditOptions(Options):
    """From a spreadsheet to the summary that NYC Local Law 144 asks for."""

    data: Annotated[FilePath, Flag("A table.", is_argument=True)]
    out: _CertificateFolder
    sex: Annotated[str | None, Flag("The column with each person's sex.")] = None
    race: Annotated[str | None, Flag("The column with their race or ethnicity.")] = None
    hispanic: Annotated[
        str | None, Flag("The column with their ethnicity, if that is a question of its own.")
    ] = None
    selected: Annotated[
        Sequence[str], Flag("COLUMN, or COLUMN=VALUE, for those selected. It may repeat.")
    ] = ()
    not_selected: Annotated[
        Sequence[str], Flag("COLUMN=VALUE, for a value that means not selected. It may repeat.")
    ] = ()
    blanks: Annotated[str | None, Flag("What a blank outcome means: not-selected or left-out.")] = None
    count_repeats: Annotated[bool, Flag("Count every row, even if a person has several.")] = False
    score: Annotated[str | None, Flag("The column with their score, for scoring rates.")] = None
    omit_small: Annotated[bool, Flag("No ratio for categories under 2%.")] = False
    job: Annotated[str | None, Flag("The column with their job, for tables by job.")] = None
    sheet: Annotated[Sequence[str], Flag("A sheet to read. It may repeat.")] = ()
    unknown: Annotated[
        Sequence[str], Flag("An answer that gives no sex or race. It may repeat.", may_be_empty=True)
    ] = ()
    category: Annotated[Sequence[str], Flag("ANSWER=CATEGORY, to count an answer there. It may repeat.")] = ()
    copies: Annotated[str | None, Flag("The column that says how many people each row stands for.")] = None
    missing: Annotated[
        Sequence[str], Flag("A cell that stands for no value. It may repeat.", may_be_empty=True)
    ] = ()
    min_cell: _MinCell = 0
    sign: _Sign = None
    source: _Source = None
    period: _Period = None
