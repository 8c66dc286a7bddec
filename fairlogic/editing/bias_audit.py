"""`ll144`: from a spreadsheet to the summary of a bias audit under NYC Local Law 144."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairlogic.certificate.build import certify
from fairlogic.commands.options import CertifyOptions
from fairlogic.data.files import kind_of
from fairlogic.data.formats.workbooks import filled_sheets
from fairlogic.data.opening import open_source
from fairlogic.data.table import Table
from fairlogic.editing import guessing
from fairlogic.editing.categories import CATEGORIES, sort_answers
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Place,
    Source,
    closest,
    diagnose,
    error,
    folded,
    listing,
    raise_errors,
    refusal,
)
from fairlogic.language.printer import quoted, show_all
from fairlogic.language.program import load_program, parse_program
from fairlogic.language.resources import shipped
from fairlogic.language.schema import column_called
from fairlogic.loading.request import Request
from fairlogic.results.certificates import CertifyResult
from fairlogic.runtime.context import RunContext

_TITLE = "Summary of a bias audit under NYC Local Law 144"
# 6 RCNY 5-301 lets an audit leave out the ratio of a category under this share of the data.
_SMALLEST_SHARE = 0.02
# An answer that fewer people gave may be somebody's own words.
_FEWEST_FOR_A_CATEGORY = 3


@dataclass(frozen=True)
class Audit:
    """The flags of `ll144`. A column that is None is guessed."""

    sex: str | None
    race: str | None
    selected: Sequence[str]
    score: str | None
    job: str | None
    sheets: Sequence[str]
    unknown: Sequence[str]
    # Each is ANSWER=CATEGORY.
    categories: Sequence[str]
    omit_small: bool
    source: str | None
    min_cell: int
    sign: Path | None
    # The column that says how many people each row stands for.
    copies: str | None = None
    missing: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Summary(CertifyResult):
    """A certificate with no verdict, since the law sets no pass mark."""

    @property
    def exit_status(self) -> int:
        return 0

    @property
    def summary(self) -> str:
        return f"done: {self.counts}; the law sets no pass mark"


def summarise(data: Path, audit: Audit, out: Path, context: RunContext) -> Summary:
    """Write the summary of the table `data` in the folder `out`."""
    place = Place(str(data))
    sheets = _sheets(data, audit)
    cells = st.Cells(sheet=sheets[0], more_sheets=tuple(sheets[1:])) if sheets else st.Cells()
    cells = replace(cells, missing=tuple(audit.missing))
    table = Table(open_source(data, cells=cells))
    columns = _attribute_columns(table, audit, place)
    definitions, warnings = _categories(table, columns, audit, place)
    statements = [*definitions, *_tables(table, audit, place)]
    copies = guessing.column(_column_for("copies", audit.copies, [], table, place)) if audit.copies else None
    if copies:
        _check_countable(statements, table, audit, place)
        statements.append(st.Report((sx.Call("count", (sx.TRUE,)),)))
    if cells != st.Cells() or copies:
        statements.insert(0, st.Data(sx.Text(data.name), weight=copies, copies=bool(copies), cells=cells))
    program = parse_program(Source("<ll144>", show_all(statements)))
    source = data.name + (f", {'sheets' if sheets[1:] else 'sheet'} {', '.join(sheets)}" if sheets else "")
    options = CertifyOptions(
        title=_TITLE, source=audit.source or source, min_cell=audit.min_cell, sign=audit.sign, layout="ll144"
    )
    try:
        result = certify(program, Request(data, context=context), options, out)
    except InputError as failure:
        raise InputError(*(_with_flags(found, audit, table) for found in failure.diagnostics)) from None
    warnings += [*result.warnings, *_small_cell_warnings(result, audit)]
    return replace(Summary(**vars(result)), warnings=warnings)


def _check_countable(statements: Sequence[st.Statement], table: Table, audit: Audit, place: Place) -> None:
    """Refuse a table of counts if the summary would have to give a figure that it knows only in rows."""
    outcomes = [
        own.body for own in statements if isinstance(own, st.Let) and own.name in ("decision", "score")
    ]
    if audit.omit_small or audit.min_cell:
        problem = "--copies cannot go with --omit-small or --min-cell"
    elif any(table.evaluate(outcome).has_nulls() for outcome in outcomes):
        problem = "with --copies, every row needs an outcome"
    else:
        return
    raise error(problem, place, "give a table with one row for each person")


def _with_flags(doubt: Diagnostic, audit: Audit, table: Table) -> Diagnostic:
    """A refusal whose hint gives flags, since the user has no policy to paste a line into."""
    name = doubt.data.get("column", "")
    by_policy = 'if not, write a policy with   use "nyc-ll144"   that says so, and run `certify`'
    if doubt.code is Code.TABLE_OF_COUNTS:
        hint = f"if so, pass   --copies {shlex.quote(name)}   and if each is one person, rename that column"
    elif doubt.code is Code.POSSIBLE_MARKER:
        hint = f"if so, pass   {_missing_flags(doubt.data['values'])}   and {by_policy}"
    elif doubt.code is Code.STRAY_TEXT and (words := table.words_among_numbers(name)):
        hint = f"it holds {listing(map(quoted, words))}; if that is no score, pass   {_missing_flags(words)}"
    elif doubt.code is Code.TWO_WORDS and any(folded(own).startswith(folded(name)) for own in audit.selected):
        flags = " ".join(f"--selected {shlex.quote(f'{name}={value}')}" for value in doubt.data["values"])
        hint = f"if so, pass   {flags}   and {by_policy}"
    elif doubt.code is Code.TWO_WORDS:
        hint = f"if so, spell them alike in the file, and {by_policy}"
    else:
        return doubt
    # The policy's lines would mean nothing to the user.
    return replace(doubt, hint=hint, at=doubt.at if isinstance(doubt.at, Place) else table.source.file)


def _missing_flags(markers: Sequence[object]) -> str:
    return " ".join(shlex.quote(f"--missing={marker}") for marker in markers)


def _sheets(data: Path, audit: Audit) -> Sequence[str]:
    """The sheets to read. Without --sheet, only one sheet of a workbook may list people."""
    if kind_of(data, None) != "workbook":
        if audit.sheets:
            raise error("this is no workbook, so it has no sheets", Place(str(data)), "leave out --sheet")
        return ()
    if audit.sheets:
        return audit.sheets
    filled = filled_sheets(data)
    if len(filled) == 1:
        return ()
    with_people = [sheet for sheet in filled if _may_list_people(data, sheet, audit)]
    if len(with_people) == 1:
        return with_people
    flags = " ".join(f"--sheet {shlex.quote(sheet)}" for sheet in with_people or filled)
    message = f"it is unclear which of the sheets {listing(map(quoted, with_people or filled))} to read"
    raise error(message, Place(str(data)), f"name each that lists people, as in   {flags}")


def _may_list_people(data: Path, sheet: str, audit: Audit) -> bool:
    """Whether it has a column for sex or race, or cannot be read and so is not known to lack one."""
    try:
        table = Table(open_source(data, cells=st.Cells(sheet=sheet)))
    except InputError:
        return True
    is_named = audit.sex in table.names or audit.race in table.names
    return is_named or (len(table.names) > 1 and bool(guessing.named(table, (*guessing.SEX, *guessing.RACE))))


def _attribute_columns(table: Table, audit: Audit, place: Place) -> dict[str, str]:
    """The column of `sex`, and that of `race`."""
    return {
        attribute: _column_for(attribute, given, guessing.attribute_columns(table, words), table, place)
        for attribute, given, words in (("sex", audit.sex, guessing.SEX), ("race", audit.race, guessing.RACE))
    }


def _categories(
    table: Table, columns: Mapping[str, str], audit: Audit, place: Place
) -> tuple[list[st.Let], list[Diagnostic]]:
    """The definitions of `sex` and `race`, and a warning for each with answers that the law does not know."""
    unknown = list(map(folded, audit.unknown))
    moved = {}
    for flag in audit.categories:
        answer, _, category = flag.rpartition("=")
        if not answer.strip() or not category.strip():
            raise error(
                f"--category {flag} is not ANSWER=CATEGORY", hint='write, say,   --category "Latin=Hispanic"'
            )
        moved[folded(answer)] = category.strip()
    definitions = []
    warnings = []
    seen: list[str] = []
    for attribute, name in columns.items():
        answers = guessing.values_of(table, name)
        seen += [*answers, *table.reading(name).markers]
        sorting = sort_answers(attribute, answers, unknown, moved)
        if not sorting.categories:
            message = f"nobody has a known {attribute} in {quoted(name)}, so its tables are empty"
            hint = f"name another column with --{attribute}"
            warnings.append(diagnose(Code.NO_KNOWN_CATEGORY, message, place, hint, column=name))
        definition = sorting.definition(table, name)
        if definition != guessing.column(attribute):
            definitions.append(st.Let(attribute, (), definition))
        if sorting.unrecognised:
            warnings.append(_unrecognised(attribute, name, sorting.unrecognised, table, place))
    for answer in (*unknown, *moved):
        if answer not in map(folded, seen):
            hint = f"the answers are {listing(map(quoted, seen), 30)}"
            message = f"nobody gave the answer {quoted(answer)}"
            warnings.append(diagnose(Code.UNUSED_FLAG, message, place, hint, answer=answer))
    raise_errors(warnings)
    return definitions, warnings


def _unrecognised(
    attribute: str, name: str, answers: Sequence[str], table: Table, place: Place
) -> Diagnostic:
    """The note on answers that the law does not know. One that may be somebody's own words is refused."""
    cells = table.columns([name]).to_series().cast(str)
    rare = [answer for answer in answers if (cells == answer).sum() < _FEWEST_FOR_A_CATEGORY]
    message = f"the law has no category {listing(map(quoted, rare or answers), 30)} for {quoted(name)}"
    example = (rare or answers)[0]
    hint = (
        f"if it gives no {attribute}, pass   --unknown {shlex.quote(example)}   and if it is another "
        f"name for a category, pass   --category {shlex.quote(f'{example}=NAME')}   "
        f"with one of {', '.join(CATEGORIES[attribute])}"
    )
    if rare:
        message += ", and so few gave that answer that it may name them"
        return refusal(Code.UNLISTED_CATEGORY, message, place, f"{hint}, or a name to publish", column=name)
    message += ", so each is shown as a category of its own"
    return diagnose(Code.UNLISTED_CATEGORY, message, place, hint, column=name)


def _small_cell_warnings(result: CertifyResult, audit: Audit) -> list[Diagnostic]:
    sizes = [own.size for finding in result.findings for own in finding.results]
    sizes += [group.rows for finding in result.findings for group in finding.excluded]
    few = CertifyOptions.min_cell
    if audit.min_cell or not any(0 < size < few for size in sizes):
        return []
    message = f"the summary shows the outcomes of categories with fewer than {few} people, as the law asks"
    return [diagnose(Code.SMALL_CELLS_SHOWN, message, hint=f"--min-cell {few} hides them")]


def _tables(table: Table, audit: Audit, place: Place) -> Iterator[st.Statement]:
    """The rest of the policy that gives the law's tables."""
    if audit.omit_small:
        yield st.Let("smallest_share", (), sx.number(_SMALLEST_SHARE))
    policies = []
    if audit.selected or not audit.score:
        yield st.Let("decision", (), _any_selection(audit.selected or [""], table, place))
        policies.append("nyc-ll144")
    if audit.score:
        yield st.Let("score", (), sx.Column(_column_for("score", audit.score, [], table, place)))
        policies.append("nyc-ll144-scoring")
    yield from (st.Use(sx.Text(name)) for name in policies)
    if not audit.job:
        return
    column = guessing.column(_column_for("job", audit.job, [], table, place))
    if column != guessing.column("job"):
        yield st.Let("job", (), column)
    each_job = sx.Loop("j", (sx.Name("job"),))
    for name in policies:
        for report in load_program(shipped("models") / f"{name}.fl").all(st.Report):
            yield replace(report, scope=replace(report.scope, loops=(each_job, *report.scope.loops)))


def _any_selection(flags: Sequence[str], table: Table, place: Place) -> sx.Expr:
    """The test for those whom any --selected names. A flag is empty, COLUMN or COLUMN=VALUE."""
    values: dict[str, list[str]] = {}
    tests = []
    for flag in dict.fromkeys(flags):
        given, _, value = (flag, "", "") if flag in table.names else flag.partition("=")
        name = _column_for("selected", given, guessing.decision_columns(table), table, place)
        if not table.values(name):
            raise error(f"the column {quoted(name)} is empty", place, "name another with --selected")
        if value:
            values.setdefault(name, []).append(value)
        else:
            tests.append(_guessed_selection(name, bool(given), table, place))
    return guessing.either([*tests, *(_selection(name, own, table, place) for name, own in values.items())])


def _selection(name: str, values: Sequence[str], table: Table, place: Place) -> sx.Expr:
    """The test that the column holds one of these values."""
    if all(guessing.blank_means(table, name, value) for value in values):
        return sx.missing(guessing.column(name))
    held = []
    for value in values:
        spellings = guessing.spellings_of(table, name, value)
        if not spellings:
            hint = f"its values are {listing(map(quoted, table.values(name)), 30)}"
            raise error(f"nobody has {quoted(value)} in {quoted(name)}", place, hint)
        held += spellings
    return guessing.selects(table, name, list(dict.fromkeys(held)))


def _guessed_selection(name: str, is_chosen: bool, table: Table, place: Place) -> sx.Expr:
    test = guessing.favourable(table, name, "decision", is_chosen=is_chosen)
    if test is not None:
        return test
    if guessing.is_bad_outcome(name) and guessing.blank_means(table, name, "no"):
        hint = f"if a blank means selected, write --selected {shlex.quote(f'{name}=no')}"
    else:
        hint = f"write --selected {shlex.quote(f'{name}=VALUE')}, with one of {listing(table.values(name))}"
    raise error(f"it is unclear which value of {quoted(name)} means selected", place, hint)


def _column_for(flag: str, given: str | None, guesses: Sequence[str], table: Table, place: Place) -> str:
    """The column that was given with `flag`, or else the only guess."""
    if not given:
        if len(guesses) == 1:
            return guesses[0]
        hint = f"name one of {listing(map(quoted, guesses or table.names), 30)}"
        raise error(f"it is unclear which column is --{flag}", place, hint)
    if name := column_called(given, table.names):
        return name
    if similar := closest(given, table.names):
        hint = f"did you mean {quoted(similar)}?"
    else:
        hint = f"name one of {listing(map(quoted, table.names), 30)}"
    raise error(f"there is no column {quoted(given)}", place, hint)
