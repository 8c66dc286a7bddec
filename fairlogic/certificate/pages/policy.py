"""The policy in words: its decision rule, the time that it covers, and what it settles or redefines."""

from __future__ import annotations

from collections.abc import Iterator

from fairlogic.certificate.pages.numbers import figure
from fairlogic.certificate.pages.public import Public
from fairlogic.certificate.pages.words import definition_in_words, definitions_in_words, words_for
from fairlogic.certificate.privacy import parsed
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted, listing
from fairlogic.language.printer import quoted, show

_MOST_ASSUMPTIONS = 4


def decision_rule(public: Public) -> Iterator[str]:
    """How a row is decided, with every definition that this rests on."""
    decision = public.part("decision")
    if decision is None:
        return
    if joint := public["joint"]:
        yield (
            "These rows were decided jointly, to meet the policy. Otherwise identical rows may be treated "
            "differently by group, which some law forbids. Nothing here holds for another batch."
        )
        yield f"{counted(joint['changed'], 'decision')} changed from what the rules alone give."
    formula = parsed(decision["formula"]) if decision["formula"] else None
    if decision["is_recorded"]:
        favourable = words_for(formula) if formula else "the column decision says so"
        yield f"The decisions are those on record. One is favourable where {favourable}."
    elif formula:
        yield f"A decision is favourable where {words_for(formula)}."
    elif decision["cut_off"] is not None:
        yield f"A decision is favourable where the score reaches {figure(decision['cut_off'])}."
    else:
        yield "A decision is favourable where the model itself predicts the favourable class."
    said = {"decision"}
    if formula:
        yield from definitions_in_words(formula, public.program, said)
        if decision["cut_off"] is not None and not any(
            isinstance(own, sx.Number) for own in sx.operands(formula)
        ):
            yield f"On these rows, the cut-off is {figure(decision['cut_off'])}."
    if (model := public.part("model")) and not decision["is_recorded"]:
        files = public.files("model")
        classes = ", ".join(
            f"{own:g}" if isinstance(own, float) else str(own) for own in public["favourable"]
        )
        name = f"{files} ({model['kind']})" if files else model["kind"]
        yield f"The model is {name}" + (f", and its favourable class is {classes}." if classes else ".")
    if label := public.program.definitions.get(("label", 0)):
        yield f"The true outcome is favourable where {words_for(label.body)}."
        yield from definitions_in_words(label.body, public.program, {*said, "label"})


def period(public: Public) -> Iterator[str]:
    """The time that the rows cover, as the author states it and as their dates show it."""
    if public["period"]:
        yield f"As its author states it: {public['period'].removesuffix('.')}."
    dates = public.part("dates") or ()
    for own in dates:
        months = (
            f"lies in {own['first']}"
            if own["first"] == own["last"]
            else f"runs from {own['first']} to {own['last']}"
        )
        yield f"In the rows, {own['column']} {months}."
    if not dates and not public["period"]:
        yield "It is not stated, and no column shows it."


def settlements(public: Public) -> Iterator[str]:
    """The shipped definitions that the policy replaces, and the doubts about cells that it settles."""
    program = public.program
    replaced = public.part("replaced") or {"metrics": [], "settings": []}
    for let in (let for let in program.all(st.Let) if let.name in replaced["metrics"]):
        yield f"It redefines {let.name} as {show(let.body)}, in place of the shipped meaning."
    for setting in replaced["settings"]:
        if (own := program.definitions.get((setting["name"], 0))) and show(own.body) != setting["usual"]:
            yield f"It sets {own.name} to {show(own.body)}, where the ready policy has {setting['usual']}."
    if data := program.one(st.Data):
        yield from _readings(data)
    attributes = {name.name for name in program.sensitive_names()}
    for let in (
        let for let in program.all(st.Let) if not let.parameters and let.name not in ("decision", "label")
    ):
        # A definition that reads its own name recodes a column.
        if let.name in attributes or sx.Name(let.name) in sx.walk(let.body):
            yield definition_in_words(let)
    assumed = [words_for(test) for own in program.all(st.Assume) for test in sx.conjuncts(own.formula)]
    if assumed:
        more = len(assumed[_MOST_ASSUMPTIONS:])
        rest = f", and {more:,} more under Record" if more else ""
        yield f"It assumes that {'; '.join(assumed[:_MOST_ASSUMPTIONS])}{rest}."


def _readings(data: st.Data) -> Iterator[str]:
    cells = data.cells
    if data.optional:
        yield f"A row may be left out for a blank in {listing((own.name for own in data.optional), 20)}."
    if cells.missing:
        yield f"A cell counts as blank if it holds {listing(map(quoted, cells.missing), 20)}."
    if cells.categories:
        yield f"The numbers in {listing(cells.categories, 20)} are codes."
    if cells.decimal:
        yield f"The decimal mark is {quoted(cells.decimal)}."
    if cells.dates:
        yield f"Dates are read as {quoted(cells.dates)}."
    if cells.sheets:
        yield f"Of the workbook, it reads {listing(map(quoted, cells.sheets), 20)}."
