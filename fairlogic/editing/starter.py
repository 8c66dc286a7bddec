"""`init`: a commented first policy from a table's columns."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairlogic.data import guessing
from fairlogic.data.counts import count_column
from fairlogic.data.formats.sheets import sheets_with_people
from fairlogic.data.opening import kind_of, open_source
from fairlogic.data.output import text_writer, write_files
from fairlogic.data.rows import Rows
from fairlogic.data.table import Table
from fairlogic.editing.formatter import formatted
from fairlogic.evaluation.cell_doubts import ColumnDoubts, ColumnUse
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, Place, Source, error, listing
from fairlogic.language.printer import column_name, comment, is_plain_name, quoted, show
from fairlogic.language.program import FILL_IN
from fairlogic.language.schema import Kind
from fairlogic.loading.program_files import relative_path
from fairlogic.results.tools import Edited

_MOST_GROUPS = 30
_MOST_UNBINNED_AGES = 10
_MOST_CANDIDATES = 30
_LONGEST_VALUE = 40
_AGE_EDGES = (25, 40, 60)
_QUARTILES = 4


@dataclass(frozen=True)
class _Outcome:
    """A column, and the test for its favourable value."""

    name: str
    test: sx.Expr


@dataclass(frozen=True)
class _Guesses:
    """What the table gives evidence for. The rest is empty or None."""

    sensitive: Sequence[str]
    decision: _Outcome | None
    label: _Outcome | None


def start(data: Path, out: Path) -> Edited:
    """Write a first policy about the table `data` to the new file `out`."""
    if out.exists():
        raise error(f"{out} is already there", hint="name another file with --out")
    table = _opened(data)
    if not table.height:
        raise error("this table has no rows", Place(str(data)))
    guesses = _guess(table)
    lines = _lines(table, guesses, relative_path(data, out.parent))
    text = formatted(Source(str(out), "\n".join(lines)))
    write_files({out: text_writer(text)})
    if guesses.sensitive and guesses.decision:
        next_step = "check its guesses"
    else:
        next_step = f"replace each {FILL_IN} in it"
    return Edited(
        files=[out], message=f"wrote {out}; {next_step}, and then run   fairlogic check {out}", text=text
    )


def _opened(data: Path) -> Table:
    """The table, with the sheets that list people, and with made-up names if it has no header."""
    sheets = sheets_with_people(data) if kind_of(data, None) == "workbook" else []
    cells = st.Cells(sheet=sheets[0], more_sheets=tuple(sheets[1:])) if sheets else st.Cells()
    try:
        return Table(open_source(data, cells=cells))
    except InputError as failure:
        if failure.diagnostics[0].code is not Code.NO_HEADER:
            raise
        names = tuple(failure.diagnostics[0].data["columns"])
    return Table(open_source(data, cells=replace(cells, columns=names)))


def _guess(table: Table) -> _Guesses:
    attributes = guessing.attribute_columns(table, guessing.SENSITIVE)
    sensitive = [name for name in attributes if _makes_groups(table, name)]
    truths = guessing.truth_columns(table)
    if any(_may_be_decision(table, name) for name in table.names):
        decision = _only_outcome(table, guessing.decision_columns(table), "decision")
        return _Guesses(sensitive=sensitive, decision=decision, label=_only_outcome(table, truths, "truth"))
    # With no sign of a decision, the audit is of the outcomes themselves.
    return _Guesses(sensitive=sensitive, decision=_only_outcome(table, truths, "truth"), label=None)


def _makes_groups(table: Table, name: str) -> bool:
    value_count = len(guessing.values_of(table, name))
    if value_count < 2:
        return False
    return value_count <= _MOST_GROUPS or _holds_numbers(table, name)


def _holds_numbers(table: Table, name: str) -> bool:
    """Whether a column is of numbers, or would be but for a few words."""
    is_text = table.kind(name) is Kind.TEXT
    return table.kind(name) is Kind.NUMBER or (is_text and bool(_stray_words(table, name)))


def _stray_words(table: Table, name: str) -> list[str]:
    doubts = _doubts(table, name, guessing.column(name))
    return [word for doubt in doubts if doubt.code is Code.STRAY_TEXT for word in doubt.data["missing"]]


def _doubts(table: Table, name: str, reading: sx.Expr) -> list[Diagnostic]:
    """What `check` would ask about a column that the policy reads in this way."""
    is_attribute = isinstance(reading, sx.Column)
    has_many_values = len(guessing.values_of(table, name)) > _MOST_UNBINNED_AGES
    column = ColumnDoubts(
        table, name, ColumnUse({reading: None}, is_control=is_attribute and has_many_values)
    )
    return [*column.about_texts(), *column.about_numbers()]


def _may_be_decision(table: Table, name: str) -> bool:
    if guessing.hints_at_decision(name) and guessing.values_of(table, name):
        return True
    return guessing.role_of(table, name) == "decision"


def _only_outcome(table: Table, names: Sequence[str], role: guessing.Role) -> _Outcome | None:
    """The one column of `names`, if there is no other and its favourable value is clear."""
    if len(names) != 1:
        return None
    test = guessing.favourable(table, names[0], role)
    if test is None:
        return None
    return _Outcome(name=names[0], test=test)


def _lines(table: Table, guesses: _Guesses, path: str) -> Iterator[str]:
    yield "fairlogic 1"
    readings: dict[str, sx.Expr] = {name: guessing.column(name) for name in guesses.sensitive}
    readings |= {own.name: own.test for own in (guesses.decision, guesses.label) if own}
    doubts = [doubt for name, reading in readings.items() for doubt in _doubts(table, name, reading)]
    yield from _data_lines(table, path, guesses, doubts)
    yield _note(f"The columns: {listing((show(guessing.column(name)) for name in table.names), 60)}.")
    for doubt in doubts:
        yield from _settling_lines(doubt)
    yield from _sensitive_lines(table, guesses)
    yield from _decision_lines(table, guesses)
    yield _note("Each group is selected at 80% of the best group's rate or more. Tiny ones are only listed.")
    yield 'require "four-fifths": impact_ratio(g) >= 0.8 for g in sensitive if share(g) >= 2%'
    yield from _label_lines(table, guesses)
    yield _note("Figures with no pass mark.")
    yield "report count(g), selection_rate(g) for g in sensitive"


def _data_lines(table: Table, path: str, guesses: _Guesses, doubts: Sequence[Diagnostic]) -> Iterator[str]:
    """The `data` statement, and in comments the options that only the user can vouch for."""
    cells = table.source.cells
    count = count_column(Rows(table), guesses.sensitive)
    if cells.columns:
        yield _note("TO FILL IN: the file has no header, so give its columns their names.")
    if cells.more_sheets:
        yield _note("Each of these sheets lists people. Take out any that is not to be audited.")
    if count:
        yield _note(f"Each row stands for as many people as {column_name(count)} says.")
    weight = guessing.column(count) if count else None
    yield show(st.Data(sx.Text(path), weight=weight, copies=bool(count), cells=cells))
    marked = [doubt for doubt in doubts if doubt.data.get("missing")]
    if marked:
        markers = dict.fromkeys(show(sx.literal(own)) for doubt in marked for own in doubt.data["missing"])
        names = listing(column_name(doubt.data["column"]) for doubt in marked)
        yield comment(f"If these stand for a missing value in {names}, remove the next #.")
        yield comment(f"    missing {', '.join(markers)}")
    if any(doubt.code is Code.UNSURE_SCALE for doubt in doubts):
        yield comment(
            'If 1.234 is a little over one, remove the next #. If it is over a thousand, write ",".'
        )
        yield comment('    decimal "."')
    in_doubt = {doubt.data["column"] for doubt in marked}
    if blank := [name for name in guesses.sensitive if name in in_doubt or table.column(name).has_nulls()]:
        yield comment("If people with no value for these may be left out of a line, remove the next #.")
        yield comment(f"    optional {', '.join(show(guessing.column(name)) for name in blank)}")


def _settling_lines(doubt: Diagnostic) -> Iterator[str]:
    """In comments, the lines that settle a doubt one way or the other."""
    if "meant" not in doubt.data:
        return
    name = doubt.data["column"]
    yield _note(f"{doubt.message}.")
    if "recoding" in doubt.data and is_plain_name(name):
        yield comment(f"If so, remove the next #.\nlet {name} = {doubt.data['recoding']}")
    elif "recoding" in doubt.data:
        yield comment("If so, remove the next #, and write recoded in the column's place.")
        yield comment(f"let recoded = {doubt.data['recoding']}")
    yield comment(f"If not, remove the next #.\n{doubt.data['meant']}")


def _sensitive_lines(table: Table, guesses: _Guesses) -> Iterator[str]:
    if not guesses.sensitive:
        yield _note("TO FILL IN: the attributes that must not matter, as in   sensitive sex, race")
        yield from _candidates(table, _few_valued(table, _MOST_GROUPS))
        yield f"sensitive {FILL_IN}"
        return
    yield _note("The attributes that must not matter, guessed from the columns' names.")
    for name in guesses.sensitive:
        yield show(st.Sensitive((guessing.column(name),), _bins(table, name)))
    if others := [
        name for name in guessing.named(table, guessing.SENSITIVE) if name not in guesses.sensitive
    ]:
        yield comment(f"Not taken for attributes: {listing(map(column_name, others))}.")


def _bins(table: Table, name: str) -> sx.Number | tuple[sx.Number, ...] | None:
    if not _holds_numbers(table, name):
        return None
    value_count = len(guessing.values_of(table, name))
    if value_count > _MOST_UNBINNED_AGES and name in guessing.named(table, ["age"]):
        return tuple(map(sx.number, _AGE_EDGES))
    if value_count > _MOST_GROUPS:
        return sx.number(_QUARTILES)
    return None


def _decision_lines(table: Table, guesses: _Guesses) -> Iterator[str]:
    if guesses.decision:
        yield _note(
            "Which decision is the favourable one. If this is the wrong way round, so is every verdict."
        )
        yield show(st.Let("decision", (), guesses.decision.test))
    else:
        yield _note(
            "TO FILL IN: the favourable decision. If this is the wrong way round, so is every verdict."
        )
        yield comment(
            'Write a column and the value that a person would want:   hired == "yes"   or   denied == 0'
        )
        names = [name for name in _few_valued(table, guessing.MOST_OUTCOMES) if name not in guesses.sensitive]
        names.sort(key=guessing.hints_at_outcome, reverse=True)
        yield from _candidates(table, names)
        yield f"let decision = {FILL_IN}"
    yield comment('To test a model instead, replace that line with:   model "model.skops"')


def _label_lines(table: Table, guesses: _Guesses) -> Iterator[str]:
    if guesses.label:
        yield _note(
            "The favourable truth. Those who deserve the favourable decision should get it equally often."
        )
        yield show(st.Let("label", (), guesses.label.test))
        yield "prefer 1: abs(equal_opportunity_gap(g)) <= 0.1 for g in sensitive if share(g) >= 2%"
        return
    names = [
        name
        for name in _few_valued(table, guessing.MOST_OUTCOMES)
        if guessing.role_of(table, name) == "truth" or guessing.is_bad_outcome(name)
    ]
    if guesses.decision:
        names = [name for name in names if name != guesses.decision.name]
    if not names:
        return
    # A policy needs no label, so these lines are comments and hold nothing up.
    yield _note("Optional: to compare error rates too, fill in the favourable truth and remove the two #.")
    yield from _candidates(table, names)
    yield comment(f'let label = {FILL_IN}\nuse "equalized-odds"')


def _few_valued(table: Table, most: int) -> list[str]:
    return [name for name in table.names if 1 <= len(guessing.values_of(table, name)) <= most]


def _candidates(table: Table, names: Sequence[str]) -> Iterator[str]:
    """Comments that list these columns, each with its values."""
    if not names:
        return
    yield comment("The candidates, with their values:")
    for name in names[:_MOST_CANDIDATES]:
        values = sorted(guessing.values_of(table, name))
        if table.kind(name) is Kind.NUMBER:
            values.sort(key=float)
        if table.kind(name) is Kind.TEXT:
            values = [quoted(_shortened(value)) for value in values]
        if table.column(name).has_nulls():
            values.append("blank")
        yield comment(f"  {show(guessing.column(name))}: {listing(values, guessing.MOST_OUTCOMES + 1)}")
    if len(names) > _MOST_CANDIDATES:
        yield comment(f"  and {len(names) - _MOST_CANDIDATES:,} more")


def _shortened(value: str) -> str:
    if len(value) <= _LONGEST_VALUE:
        return value
    return value[:_LONGEST_VALUE] + "..."


def _note(text: str) -> str:
    """A comment after a blank line."""
    return "\n" + comment(textwrap.fill(text, 100))
