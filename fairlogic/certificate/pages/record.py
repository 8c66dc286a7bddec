"""The closing sections: what is not certified, and what the certificate rests on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fairlogic.certificate.pages.blocks import (
    Block,
    Bullets,
    Heading,
    Listing,
    PageColumn,
    PageTable,
    RuleText,
    Signatures,
    Text,
    note,
)
from fairlogic.certificate.pages.numbers import percent
from fairlogic.certificate.pages.public import Public
from fairlogic.language import statements as st
from fairlogic.language.printer import show

_DEFINITIONS = (st.Sensitive, st.SensitiveTerms, st.SensitiveProbabilities, st.Let, st.Assume)
_WITHOUT_FILES = {"policy": "its text", "data": "its content", "model": "its answers for the rows"}


def limits(public: Public) -> Iterator[Block]:
    """What a reader must not take from the certificate."""
    items = [
        "That the policy is the right one, or that any law is met. This is not legal advice.",
        "Anything about other data or a changed model. Intervals treat the rows as an independent sample.",
        "That the data is correct and complete, or that its recorded outcomes are themselves fair.",
    ]
    if (proved := public["verification"]) and proved["verdict"] != "pass":
        items.append(
            f"Individual fairness for the {percent(1 - proved['coverage'])} of rows that no condition covers."
        )
    if public["joint"]:
        items.append("That the rules alone meet the policy, or that like people are treated alike.")
    elif public.part("model"):
        items.append(
            "Freedom from proxies: a decision can follow a sensitive attribute through other inputs."
        )
    yield Heading("What is not certified")
    yield Bullets(items)
    if _hides_any(public.document):
        yield note(
            "To protect the people in it, "
            f"a figure is hidden if it rests on fewer than {public.min_cell} people, "
            "or if such a figure could be worked out from it and the others. "
            "It still counts towards the verdict."
        )


def _hides_any(facts: Any) -> bool:
    if isinstance(facts, dict):
        return facts.get("hidden") is True or any(map(_hides_any, facts.values()))
    return isinstance(facts, list) and any(map(_hides_any, facts))


def record(public: Public) -> Iterator[Block]:
    """The policy's definitions, the hashes, the software, and room to sign."""
    yield Heading("Record")
    if definitions := [show(own) for own in public.program.statements if isinstance(own, _DEFINITIONS)]:
        yield Listing(definitions)
    rows: list[list[Text]] = [
        [name.capitalize(), public.files(name) or otherwise, RuleText(public["hashes"][name])]
        for name, otherwise in _WITHOUT_FILES.items()
        if public["hashes"][name]
    ]
    yield PageTable(
        [PageColumn("Input", "tight"), PageColumn("What was hashed"), PageColumn("SHA-256")], rows
    )
    versions = ", ".join(f"{name} {version}" for name, version in public["versions"].items())
    yield note(
        f"Made {public['created']} with seed {public['seed']}, by {versions}. "
        "Anyone with the data and the model can run ",
        RuleText("fairlogic recheck"),
        " on its folder, which counts the figures again, checks every proof, and lists what it cannot check.",
    )
    yield from redrawn(public)
    yield Signatures(["Name and role", "Signature", "Date"])


def redrawn(public: Public) -> Iterator[Block]:
    """The remark on a page that is not the certificate's own."""
    if release := public.part("redrawn_by"):
        yield note(
            f"This page was drawn afresh by fairlogic {release}, "
            "from the facts that it checked. No signature covers it."
        )
