"""`init`: a commented first policy from a table's columns."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairlogic.data.opening import open_source
from fairlogic.data.output import text_writer, write_files
from fairlogic.data.table import Table
from fairlogic.editing import guessing
from fairlogic.editing.formatter import formatted
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Place, Source, error, listing
from fairlogic.language.printer import comment, quoted, show
from fairlogic.language.program import FILL_IN
from fairlogic.language.schema import Kind
from fairlogic.loading.program_files import relative_path
from fairlogic.results.edited import Edited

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
    table = Table(open_source(data))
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


def _guess(table: Table) -> _Guesses:
    sensitive = [name for name in guessing.named(table, guessing.SENSITIVE) if _makes_groups(table, name)]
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
    return value_count <= _MOST_GROUPS or table.kind(name) is Kind.NUMBER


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
    yield show(st.Data(sx.Text(path)))
    yield _note(f"The columns: {listing((show(guessing.column(name)) for name in table.names), 60)}.")
    yield from _sensitive_lines(table, guesses)
    yield from _decision_lines(table, guesses)
    yield _note("Each group is selected at 80% of the best group's rate or more. Tiny ones are only listed.")
    yield 'require "four-fifths": impact_ratio(g) >= 0.8 for g in sensitive if share(g) >= 2%'
    yield from _label_lines(table, guesses)
    yield _note("Figures with no pass mark.")
    yield "report count(g), selection_rate(g) for g in sensitive"


def _sensitive_lines(table: Table, guesses: _Guesses) -> Iterator[str]:
    if not guesses.sensitive:
        yield _note("TO FILL IN: the attributes that must not matter, as in   sensitive sex, race")
        yield from _candidates(table, _few_valued(table, _MOST_GROUPS))
        yield f"sensitive {FILL_IN}"
        return
    yield _note("The attributes that must not matter, guessed from the columns' names.")
    for name in guesses.sensitive:
        yield show(st.Sensitive((guessing.column(name),), _bins(table, name)))


def _bins(table: Table, name: str) -> sx.Number | tuple[sx.Number, ...] | None:
    if table.kind(name) is not Kind.NUMBER:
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
