"""Who counts as selected under Local Law 144, and the doubts about that, each with its flag."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from fairlogic.data import guessing, texts
from fairlogic.data.identifiers import is_named_as_id
from fairlogic.data.rows import Rows
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, closest, counted, error, folded, listing, refusal
from fairlogic.language.printer import quoted
from fairlogic.language.schema import Kind, column_called

BLANKS = ("not-selected", "left-out")
_SIDES = {"<": "below", "≤": "below", ">": "above", "≥": "above"}
_NEGATIONS = {"no", "not", "non", "never"}
_COUNT_WORDS = (
    "applicants",
    "applications",
    "applied",
    "candidates",
    "assessed",
    "total",
    "count",
    "people",
    "n",
)
_ERROR_RATE = 0.05


def column_for(flag: str, given: str | None, guesses: Sequence[str], table: Table) -> str:
    """The column that was given with `flag`, or else the only guess."""
    place = table.source.file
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


class Selection:
    """The test for those whom any --selected names. A flag is empty, COLUMN or COLUMN=VALUE."""

    def __init__(
        self, selected: Sequence[str], not_selected: Sequence[str], blanks: str | None, table: Table
    ) -> None:
        self._table = table
        self._blanks = blanks
        self._values: dict[str, list[str]] = {}
        tests = []
        for flag in dict.fromkeys(selected or [""]):
            name, value = self._parsed("selected", flag)
            if value:
                self._values.setdefault(name, []).append(value)
            else:
                tests.append(self._guessed(name, is_chosen=bool(flag)))
        tests += (self._holding(*pair) for pair in self._values.items())
        self._test = guessing.either(tests)
        self._refused: dict[str, list[str]] = {}
        for flag in not_selected:
            name, value = self._parsed("not-selected", flag)
            spellings = self._spellings(name, value)
            is_named = table.evaluate(guessing.is_among(table, name, spellings))
            on_column = (test for test in tests if name in sx.columns_read(test))
            if any(table.evaluate(test).filter(is_named).fill_null(False).all() for test in on_column):
                message = f"--not-selected {flag} names people who all count as selected"
                hint = "give each value to just one of --selected and --not-selected"
                raise error(message, table.source.file, hint)
            self._refused.setdefault(name, []).extend(spellings)

    @property
    def definitions(self) -> Iterator[st.Let]:
        """That of `decision`, and one that names the values which were said not to be selected."""
        is_filled = self._blanks == "not-selected" and not sx.is_call(self._test, "default")
        yield st.Let(
            "decision", (), sx.Call("default", (self._test, sx.Boolean(False))) if is_filled else self._test
        )
        if tests := [guessing.is_among(self._table, *pair) for pair in self._refused.items()]:
            yield st.Let("said_to_be_passed_over", (), guessing.either(tests))

    def doubts(self) -> Iterator[Diagnostic]:
        """The values that may mean selected too, and the people whose outcome is blank."""
        table = self._table
        for name, values in self._values.items():
            if table.kind(name) is Kind.TEXT:
                yield from self._about_values(name, values)
        if not self._blanks and (blank := table.evaluate(self._test).null_count()):
            columns = listing(map(quoted, sx.columns_read(self._test)))
            message = f"the outcome in {columns} is blank for {counted(blank, 'row')}"
            hint = (
                "if they were not selected, pass   --blanks not-selected   "
                "and if they are to be in no rate,   --blanks left-out"
            )
            yield refusal(Code.UNKNOWN_OUTCOMES, message, table.source.file, hint, rows=blank)

    def _about_values(self, name: str, values: Sequence[str]) -> Iterator[Diagnostic]:
        table = self._table
        settled = {
            *self._refused.get(name, ()),
            *(own for value in values for own in guessing.spellings_of(table, name, value)),
        }
        others = [own for own in guessing.values_of(table, name) if own not in settled]
        alike = [own for own in others if any(_may_mean_too(own, value) for value in values)]
        if alike:
            message = f"{quoted(name)} holds {listing(map(quoted, alike))}, which may mean selected too"
            hint = (
                f"if so, pass   {flags('selected', name, alike)}   "
                f"and if not,   {flags('not-selected', name, alike)}"
            )
            yield refusal(Code.TWO_WORDS, message, table.source.file, hint, column=name, values=alike)
        if undecided := texts.undecided(others):
            message = (
                f"{quoted(name)} holds {listing(map(quoted, undecided))}, which may be no outcome at all"
            )
            hint = (
                "if they were not selected, pass   "
                f"{flags('not-selected', name, undecided)}   and if they are to be "
                f"in no rate,   {missing_flags(undecided)} --blanks left-out"
            )
            yield refusal(
                Code.POSSIBLE_MARKER, message, table.source.file, hint, column=name, values=undecided
            )

    def _parsed(self, flag_name: str, flag: str) -> tuple[str, str]:
        table = self._table
        given, equals, value = (flag, "", "") if flag in table.names else flag.partition("=")
        if equals and not value:
            raise error(f"--{flag_name} {flag} has no value after the =", hint="write COLUMN=VALUE")
        name = column_for(flag_name, given, guessing.decision_columns(table), table)
        if not table.values(name):
            raise error(
                f"the column {quoted(name)} is empty", table.source.file, "name another with --selected"
            )
        return name, value

    def _spellings(self, name: str, value: str) -> list[str]:
        table = self._table
        if spellings := guessing.spellings_of(table, name, value):
            return spellings
        hint = f"its values are {listing(map(quoted, table.values(name)), 30)}"
        raise error(f"nobody has {quoted(value)} in {quoted(name)}", table.source.file, hint)

    def _holding(self, name: str, values: Sequence[str]) -> sx.Expr:
        """The test that the column holds one of these values."""
        if all(guessing.blank_means(self._table, name, value) for value in values):
            return sx.missing(guessing.column(name))
        held = list(dict.fromkeys(own for value in values for own in self._spellings(name, value)))
        select = guessing.is_among if self._blanks == "left-out" else guessing.selects
        return select(self._table, name, held)

    def _guessed(self, name: str, is_chosen: bool) -> sx.Expr:
        table = self._table
        test = guessing.favourable(table, name, "decision", is_chosen=is_chosen)
        if test is not None:
            return test
        is_dated = table.is_dates(sx.Column(name)) and table.column(name).has_nulls()
        if is_chosen and is_dated and guessing.is_good_decision(name) and not guessing.is_bad_outcome(name):
            return sx.Not(sx.missing(guessing.column(name)))
        if guessing.is_bad_outcome(name) and guessing.blank_means(table, name, "no"):
            hint = f"if a blank means selected, write {flags('selected', name, ['no'])}"
        else:
            hint = f"write {flags('selected', name, ['VALUE'])}, with one of {listing(table.values(name))}"
        raise error(f"it is unclear which value of {quoted(name)} means selected", table.source.file, hint)


def _may_mean_too(value: str, selected: str) -> bool:
    """Whether a value may mean selected too, as `Rehired` and `Offer Accepted` may beside `Hired`."""
    if guessing.is_good_decision(value):
        return True
    if {_SIDES.get(value[:1]), _SIDES.get(selected[:1])} == {"below", "above"}:
        return False
    words, own = (re.findall(r"[^\W_]+", folded(text)) for text in (value, selected))
    has_all = bool(own) and all(word in words or f"re{word}" in words for word in own)
    return has_all and not (_NEGATIONS & set(words)) - set(own)


def flags(flag: str, name: str, values: Sequence[object]) -> str:
    """A flag for each of these values of a column, ready to paste."""
    return " ".join(f"--{flag} {shlex.quote(f'{name}={value}')}" for value in values)


def missing_flags(markers: Sequence[object]) -> str:
    """The flags that make these cells blank, ready to paste."""
    return " ".join(shlex.quote(f"--missing={marker}") for marker in markers)


def selected_counts(table: Table, selected: Sequence[str], copies: str | None) -> str | None:
    """The column that counts the selected, in a table with one row for each kind of applicant."""
    given = (column_called(flag.partition("=")[0], table.names) for flag in selected)
    for name in filter(None, given) if selected else table.names:
        if name == copies or not guessing.is_good_decision(name) or table.kind(name) is not Kind.NUMBER:
            continue
        counts = table.column(name)
        numbers = [own for own in table.names if own != name and table.kind(own) is Kind.NUMBER]
        totals = [own for own in numbers if (table.column(own) >= counts).all()]
        kinds = table.columns(own for own in table.names if own != name and own not in totals)
        # A code of an outcome would recur beside the same kind of applicant.
        if (
            not totals
            or not (counts > 1).any()
            or (counts % 1 != 0).any()
            or not kinds.width
            or kinds.is_duplicated().any()
        ):
            continue
        if copies is None and not guessing.named(table, _COUNT_WORDS):
            continue
        if copies not in totals or any("=" in flag and flag not in table.names for flag in selected):
            total = next((own for own in guessing.named(table, _COUNT_WORDS) if own in totals), totals[0])
            hint = f"pass   --copies {shlex.quote(total)} --selected {shlex.quote(name)}"
            raise error(
                f"{quoted(name)} seems to count those selected, of {quoted(total)}", table.source.file, hint
            )
        if (is_bad := (counts < 0).fill_null(True)).any():
            raise table.error_in_row(
                int(is_bad.arg_true()[0]), f"has no count in {quoted(name)}", "write 0 for nobody"
            )
        return name
    return None


def uneven_blanks(rows: Rows, name: str, attributes: Sequence[sx.Expr]) -> Iterator[Diagnostic]:
    """The doubt about blank scores, if their share differs by category beyond chance."""
    table = rows.table
    is_blank = table.column(name).is_null()
    if not is_blank.any():
        return
    from scipy.stats import chi2_contingency

    for attribute in attributes:
        frame = pl.DataFrame(
            {"category": table.evaluate(attribute), "blank": is_blank, "people": rows.people()}
        )
        counts = frame.drop_nulls().pivot(
            "blank", index="category", values="people", aggregate_function="sum"
        )
        cells = np.nan_to_num(counts.drop("category").to_numpy())
        cells = cells[cells.any(axis=1)][:, cells.any(axis=0)]
        if min(cells.shape) > 1 and chi2_contingency(cells).pvalue * len(attributes) < _ERROR_RATE:
            blank = int(is_blank.sum())
            message = (
                f"{quoted(name)} is blank for {counted(blank, 'row')}, and more often in some categories"
            )
            hint = "fill them in or, if they are to be in no rate, pass   --blanks left-out"
            yield refusal(Code.UNKNOWN_OUTCOMES, message, table.source.file, hint, rows=blank)
            return


def repeated_people(table: Table, job: str | None) -> Iterator[Diagnostic]:
    """The doubt about a column that tells applicants apart, and that repeats within a job."""
    for name in table.names:
        if not is_named_as_id(name) or name == job:
            continue
        frame = table.columns([name, *filter(None, [job])]).drop_nulls(name)
        # A few values are codes of something else.
        is_of_people = frame[name].n_unique() * 20 > frame.height
        if is_of_people and (repeats := frame.height - frame.n_unique()):
            within = " for the same job" if job else ""
            message = (
                f"{quoted(name)} repeats{within} in {counted(repeats, 'row')}, "
                "so some people would count more than once"
            )
            hint = (
                "keep one row for each person or, "
                "if each row is an application of its own, pass   --count-repeats"
            )
            yield refusal(Code.REPEATED_PEOPLE, message, table.source.file, hint, column=name, rows=repeats)
            return
