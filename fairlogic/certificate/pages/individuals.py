"""The sections on individuals: the search, the proved conditions, and the inputs taken as possible."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages import causes
from fairlogic.certificate.pages.blocks import (
    Block,
    Bullets,
    Heading,
    Inline,
    PageColumn,
    PageTable,
    Paragraph,
    RuleText,
    Strong,
    Text,
    brief,
    note,
    numbers,
)
from fairlogic.certificate.pages.numbers import beyond, percent
from fairlogic.certificate.pages.public import Public
from fairlogic.certificate.pages.words import words_for
from fairlogic.certificate.privacy import key_of, literals_in, parsed
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import show


def _is_attribute_unread(public: Public) -> bool:
    """Changing a column that nothing reads is no test, and takes one line."""
    model = public.part("model")
    found = public["search"]
    is_unchanged = found and not (found["rate"]["value"] or found["examples"] or found["is_partial"])
    return bool(model and is_unchanged and not model["sensitive_inputs"])


def search(public: Public) -> Iterator[Block]:
    """How many rows would get another decision, where they lie, and some examples."""
    found = public["search"]
    if _is_attribute_unread(public):
        text = "The model does not read a sensitive attribute, so changing only that changes no decision."
        yield brief("Individuals", f"{text} That says nothing of proxies.")
        return
    if found is None:
        yield brief(
            "Individuals", f"None were searched, because {causes.NOT_RUN[public['not_run']['search']]}."
        )
        return
    yield Heading("Individuals", basis="Measured, then searched")
    rate = found["rate"]
    if not rate["hidden"]:
        rows = "the rows" if found["is_of_all_rows"] else "a random part of the rows"
        change = "would get another decision if only a sensitive attribute were different"
        interval = f"95% interval {percent(rate['low'])} to {percent(rate['high'])}"
        yield Paragraph(
            [
                Strong(f"Measured: {percent(rate['value'])}"),
                f" of {rows} {change} ({interval}). ",
                RuleText(found["question"]),
            ]
        )
    if found["is_partial"]:
        yield note(
            "Not every other value of the attributes could be tried, so more decisions may depend on them."
        )
    if found["queries"]:
        finds = f" {found['queries']:,} queries found {counted(found['found'], 'such input')}."
        yield Paragraph(
            [
                Strong("Searched:"),
                f"{finds} A search shows that cases exist, and never that there are no others.",
            ]
        )
    if rules := [own for own in found["rules"] if not own["hidden"]]:
        columns = [
            PageColumn("Where the cases lie"),
            *numbers("Share of all rows", "Share of cases", "Rate inside"),
        ]
        yield PageTable(
            columns,
            [
                [public.words(own["formula"]), *(percent(own[key]) for key in ("share", "recall", "rate"))]
                for own in rules
            ],
        )
    if listed := list(examples(found["examples"], public)):
        yield Heading("Counterexamples", 3)
        yield note(
            "These may be real people's rows."
            if public["with_rows"]
            else "These are made up, and are no one's row."
        )
        yield from listed


def examples(pairs: Sequence[Json], public: Public) -> Iterator[Block]:
    """The counterexamples that hold no rare value."""
    listed = [
        own for own in pairs if public["with_rows"] or not public.has_rare_value(own["input"], own["other"])
    ]
    for pair in listed:
        other: list[Inline] = (
            [" gets another decision with ", RuleText(pair["other"])] if pair["other"] else []
        )
        yield Paragraph([RuleText(pair["input"]), *other], "pair")
    if pairs and not listed:
        yield note("The counterexample holds a value that few people have, so only the JSON has it.")


def proved_conditions(public: Public) -> list[tuple[sx.Expr, Json]]:
    """The conditions that a page may give, each narrowed until it quotes no rare value."""
    large = (own for own in public["verification"]["conditions"] if not own["hidden"])
    pairs = ((public.narrowed(parsed(own["formula"])), own) for own in large)
    return [(formula, own) for formula, own in pairs if formula]


def conditions(public: Public) -> Iterator[Block]:
    """Where it is proved that the attributes alone change no decision."""
    proved = public["verification"]
    if _is_attribute_unread(public) or public["search"] is None:
        return
    if proved is None:
        yield brief(
            "Proofs",
            "Nothing was proved of individuals, "
            f"because {causes.NOT_RUN[public['not_run']['verification']]}.",
        )
        return
    yield Heading("Proved conditions", basis="Proved")
    if proved["verdict"] == "pass":
        yield Paragraph("No possible input gets another decision if only a sensitive attribute is different.")
    else:
        opening = (
            "For some inputs" if proved["verdict"] == "fail" else "It is undecided whether for any input"
        )
        text = (
            f"{opening} a sensitive attribute alone changes the decision. It is proved that it does not for "
            "every possible input that meets one of these conditions. They cover "
        )
        ceiling = f" of the rows; no conditions could cover more than {percent(proved['ceiling'])}."
        yield Paragraph([text, Strong(percent(proved["coverage"])), ceiling])
        yield from _conditions_table(public)
        yield from _volume(proved["volume"])
        yield from () if public["search"]["examples"] else examples(proved["counterexamples"], public)
    yield from _effects(public)
    yield from map(note, causes.revealing(proved["reveals"], public))


def _effects(public: Public) -> Iterator[Block]:
    effects = public["verification"]["effects"]
    rows: list[list[Text]] = [
        [
            f"any change of {own['attribute']}"
            if own["to"] == "true"
            else f"from {public.words(own['from'])} to {public.words(own['to'])}",
            "not proved" if own["at_most"] is None else show(sx.number(own["at_most"])),
            f"{own['found']:.3g}",
        ]
        for own in effects
        if not public.has_rare_value(own["from"], own["to"])
    ]
    if rows:
        yield Paragraph(
            "This is how far the score can rise when nothing else changes. "
            "The proved figure holds for every possible input, and the model itself gave the one found."
        )
        yield PageTable([PageColumn("Change"), *numbers("Proved at most", "Largest found")], rows)


def _volume(volume: Json | None) -> Iterator[Block]:
    if volume:
        yield Paragraph(
            f"Of all inputs in the columns' ranges, each counted alike, it is proved that at least "
            f"{volume['fair']:.2%} keep their decision, and that at least {volume['unfair']:.2%} get another."
        )


def _conditions_table(public: Public) -> Iterator[Block]:
    listed = proved_conditions(public)
    rows: list[list[Text]] = [
        [str(number), RuleText(show(formula)), percent(own["coverage"]), percent(own["added"])]
        for number, (formula, own) in enumerate(listed, 1)
    ]
    if rows:
        yield PageTable(
            [
                PageColumn("", "tight soft"),
                PageColumn("Condition"),
                PageColumn("Covers", "n tight"),
                PageColumn("Adds", "n tight soft"),
            ],
            rows,
        )
    if any(own["kind"] == "margin" for _, own in listed):
        yield note(
            "A condition that tests the score is a margin. Where its other tests hold, the attribute moves "
            "the score so little that only a score in the bands after `!` can end in another decision."
        )
    if any(public.has_rare_value(own["formula"]) for _, own in listed):
        yield note(
            "Some are narrowed here so as to quote no rare value, and so cover a little less than is said."
        )
    if more := len(public["verification"]["conditions"]) - len(listed):
        yield note(f"The JSON has {more:,} more, which hold few people or name a rare value.")


def domains(public: Public) -> Iterator[Block]:
    """Each set of possible inputs once, with what it was taken for."""
    users = {f"requirement {number}": line["domain"] for number, line in enumerate(public.requirements, 1)}
    users |= {f"report {number}": line["domain"] for number, line in enumerate(public.reports, 1)}
    if public["verification"] and not _is_attribute_unread(public):
        users["the proved conditions"] = public["verification"]["domain"]
    uses = defaultdict(list)
    for name, domain in users.items():
        if domain:
            uses[_in_words(domain, public)].append(name)
    if uses:
        yield Heading("Inputs taken as possible")
    for tests, names in uses.items():
        yield Paragraph(f"For {', '.join(names)}. A number with no range here may have any value.")
        yield Bullets(tests)


def _in_words(domain: Sequence[str | Json], public: Public) -> tuple[str, ...]:
    assumed = {key_of(literal) for own in public.program.all(st.Assume) for literal in literals_in(own)}
    tests = []
    present = []
    for entry in domain:
        match entry if isinstance(entry, dict) else parsed(entry):
            case {"column": column, "values": values}:
                tests.append(f"{column} is one of {values:,} values, which are not listed")
            case sx.Not(sx.Call("missing", (sx.Name(name) | sx.Column(name),))):
                present.append(name)
            case sx.InRange() as extent:
                tests.append(_range_in_words(extent, assumed))
            case _:
                tests.append(public.words(str(entry)))
    return (*sorted(tests), *([f"never missing: {', '.join(sorted(present))}"] if present else []))


def _range_in_words(extent: sx.InRange, assumed: set[str]) -> str:
    """An end that the policy does not assume is somebody's value, and is rounded outward."""

    def outward(end: sx.Expr, is_upward: bool) -> sx.Expr:
        return end if assumed.issuperset(map(key_of, literals_in(end))) else beyond(end, is_upward)

    low = outward(extent.low, is_upward=False)
    high = outward(extent.high, is_upward=True)
    remark = "" if (low, high) == (extent.low, extent.high) else ", rounded outward"
    return (
        words_for(replace(extent, low=low, high=high))
        + remark
        + (", in whole numbers" if extent.integers else "")
    )
