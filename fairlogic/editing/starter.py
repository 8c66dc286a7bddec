"""`init`: a commented first policy from a table's columns."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from fairlogic.data.output import text_writer, write_files
from fairlogic.data.rows import open_source
from fairlogic.data.table import Table
from fairlogic.editing import guessing
from fairlogic.editing.edited import Edited
from fairlogic.editing.formatter import formatted
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, Place, Source, error, folded, listing
from fairlogic.language.printer import comment, show
from fairlogic.language.schema import Kind
from fairlogic.workflows.program_files import relative_path

_MOST_GROUPS, _MOST_OUTCOMES = 30, 4


def start(data: Path, out: Path) -> Edited:
    if out.exists():
        raise error(f"{out} is already there", hint="name another file with --out")
    table = Table(open_source(data))
    if not table.height:
        raise error("this table has no rows", Place(str(data)))
    text = formatted(Source(str(out), "\n".join(_lines(table, relative_path(data, out.parent)))))
    write_files({out: text_writer(text)})
    return Edited([out], f"wrote {out}; check its guesses, and then run   fairlogic check {out}", text)


def _note(text: str) -> str:
    return "\n" + comment(textwrap.fill(text, 100))


def _value_count(table: Table, name: str) -> int:
    try:
        return len(table.values(name))
    except InputError:
        return 0


def _lines(table: Table, path: str) -> Iterator[str]:
    counts = {name: _value_count(table, name) for name in table.names}
    few = [name for name in table.names if 2 <= counts[name] <= _MOST_OUTCOMES]
    sensitive = [
        n
        for n in guessing.named(table, guessing.SENSITIVE)
        if 2 <= counts[n] <= _MOST_GROUPS or (counts[n] and table.kind(n) is Kind.NUMBER)
    ]
    decisions, outcomes = (
        [n for n in guessing.named(table, words) if n in few and n not in sensitive]
        for words in (guessing.DECISIONS, guessing.OUTCOMES)
    )
    # A word such as "status" says little in a longer name, unless a value says more.
    outcomes = [n for n in outcomes if folded(n) in guessing.OUTCOMES or guessing.good_values(table, n)]
    decision = next(
        iter([*decisions, *outcomes, *(name for name in reversed(few) if name not in sensitive)]), None
    )
    sensitive = (
        sensitive
        or [name for name in table.names if 2 <= counts[name] <= _MOST_GROUPS and name != decision][:1]
    )
    yield from ["fairlogic 1", show(st.Data(sx.Text(path)))]
    yield _note(f"The columns: {listing((show(guessing.column(name)) for name in table.names), 60)}.")
    yield _note("The attributes that must not matter, guessed from the columns' names.")
    for name in sensitive:
        is_wide = table.kind(name) is Kind.NUMBER and counts[name] > _MOST_GROUPS // 3
        is_age = is_wide and name in guessing.named(table, ["age"])
        bins = (
            (sx.number(25), sx.number(40), sx.number(60))
            if is_age
            else sx.number(4)
            if counts[name] > _MOST_GROUPS
            else None
        )
        yield show(st.Sensitive((guessing.column(name),), bins))
    if not sensitive or decision is None:
        yield _note(
            "No column looks like a sensitive attribute and another like a decision. Name them like this:"
        )
        yield comment('sensitive sex\nlet decision = hired == "yes"\nuse "four-fifths"')
        yield "\nreport count(true)"
        return
    test, is_clear = guessing.favourable(table, decision)
    doubt = "" if is_clear else f" This one is a guess among {listing(map(repr, table.values(decision)))}."
    yield _note(
        f"Which decision is the favourable one. If this is the wrong way round, so is every verdict.{doubt}"
    )
    yield show(st.Let("decision", (), test))
    yield comment('To test a model instead, replace that line with:   model "model.skops"')
    yield _note("Each group is selected at 80% of the best group's rate or more. Tiny ones are only listed.")
    yield 'require "four-fifths": impact_ratio(g) >= 0.8 for g in sensitive if share(g) >= 2%'
    if truths := [name for name in outcomes if name != decision]:
        yield _note(
            "The favourable truth. Those who deserve the favourable decision should get it equally often."
        )
        yield show(st.Let("label", (), guessing.favourable(table, truths[0])[0]))
        yield "prefer 1: abs(equal_opportunity_gap(g)) <= 0.1 for g in sensitive if share(g) >= 2%"
    yield _note("Figures with no pass mark.")
    yield "report count(g), selection_rate(g) for g in sensitive"
