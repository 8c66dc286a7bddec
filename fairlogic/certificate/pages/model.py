"""The sections on the model: what it is, how well it does, its proxies, its drivers and its alternatives."""

from __future__ import annotations

from collections.abc import Iterator

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages import causes, charts
from fairlogic.certificate.pages.blocks import (
    Aside,
    Block,
    Heading,
    Inline,
    Listing,
    PageColumn,
    PageTable,
    Paragraph,
    Strong,
    Text,
    brief,
    note,
    numbers,
)
from fairlogic.certificate.pages.numbers import HIDDEN, amount, figure
from fairlogic.certificate.pages.public import Public, PublicLine
from fairlogic.certificate.pages.verdicts import badge
from fairlogic.certificate.privacy import parsed
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted

_FIGURES = {"selection_rate": "Favourable decisions", "accuracy": "Accuracy", "auc": "AUC"}
_MOST_GROUPS = 40
_MOST_PROXIES = 10
_MOST_GAPS = 6
_MOST_DRIVERS = 5


def decisions(public: Public) -> Iterator[Block]:
    """The model, and the rate and the accuracy of the decisions by group."""
    model = public.part("model")
    performance = public.part("performance")
    if not model and not (performance and performance["attributes"]):
        return
    yield Heading("The model" if model else "Decisions by group", basis="Measured")
    if model:
        inputs = model["inputs"]
        listed = f" Its {counted(len(inputs), 'input')}, in order: {', '.join(inputs)}." if inputs else ""
        yield Paragraph([f"Kind: {model['kind']}.{listed} ", _use_of_attributes(model, public)])
        if public["is_random"]:
            yield Paragraph("It answers at random, so these figures are those of one draw.")
        if model["card"]:
            yield from _card(model["card"], public)
        elif model["rules"]:
            yield Listing(model["rules"])
    if performance:
        yield from _performance(performance, public)


def _use_of_attributes(model: Json, public: Public) -> Inline:
    """That a model is given an attribute does not show that its decisions depend on it."""
    if not model["sensitive_inputs"]:
        return ""
    names = " and ".join(model["sensitive_inputs"])
    search = public["search"]
    verdict = (public["verification"] or {}).get("verdict")
    if verdict == "pass":
        return f"It is given {names}, but it is proved that no decision changes with that alone."
    if verdict == "fail" or (search and (search["rate"]["value"] or search["examples"])):
        which = names if len(model["sensitive_inputs"]) == 1 else f"some of {names}"
        return Strong(f"Some of its decisions depend directly on {which}.")
    if search and not search["is_partial"]:
        return f"It is given {names}. No decision was found to change with that alone, which is no proof."
    return f"It is given {names}. Whether its decisions depend on that is not known."


def _card(card: Json, public: Public) -> Iterator[Block]:
    rule = "Add the points of every line that holds. The decision is favourable if the total is "
    yield Paragraph(
        [rule, Strong(f"{card['cut_off']} or more"), ". A test of a missing value does not hold."]
    )
    rows = [[f"{line['points']:+d}", public.words(line["condition"])] for line in card["lines"]]
    yield PageTable([PageColumn("Points", "n tight"), PageColumn("Condition")], rows)
    for key, result in (("always_below", "unfavourable"), ("always_above", "favourable")):
        yield from (
            Paragraph(f"Whatever the points, it is {result} if {public.words(test)}.") for test in card[key]
        )


def _performance(performance: Json, public: Public) -> Iterator[Block]:
    overall = performance["overall"]
    keys = [key for key in _FIGURES if overall[key] is not None]
    groups = [overall]
    remarks = []
    for attribute in performance["attributes"]:
        large = [group for group in attribute["groups"] if not public.is_small(group["people"])]
        groups += large[:_MOST_GROUPS]
        if more := len(large[_MOST_GROUPS:]):
            remarks.append(f"The JSON has {counted(more, 'more group')} by {attribute['attribute']}.")
        if small := len(attribute["groups"]) - len(large):
            remarks.append(f"Not listed by {attribute['attribute']}: {public.too_small(small)}.")
    size = "Rows" if public["people"] == public["rows"] else "People"
    rows = [
        [public.label(own["group"]), f"{own[size.lower()]:,}", *(_figure(own, key) for key in keys)]
        for own in groups
    ]
    yield PageTable([PageColumn("Group"), *numbers(size, *(_FIGURES[key] for key in keys))], rows)
    if "accuracy" in keys:
        remarks.append(
            "Accuracy is the share of decisions that match the recorded outcome, "
            "among the rows that have one."
        )
    if "auc" in keys:
        remarks.append(
            "AUC is how often the score ranks a good outcome above a bad one: "
            "0.5 is chance, and 1 is perfect."
        )
    if public.part("model") and "accuracy" in keys:
        remarks.append("On rows that the model learned from, these flatter it.")
    elif public.part("model"):
        remarks.append("The policy names no true outcome, so the model's accuracy is not known.")
    if remarks:
        yield note(" ".join(remarks))


def _figure(entry: Json, key: str) -> str:
    return HIDDEN if entry["hidden"] else amount(entry[key], None if key == "auc" else "share")


def proxies(public: Public) -> Iterator[Block]:
    """The inputs from which each attribute can be guessed."""
    attributes = public.part("proxies")
    if not attributes:
        yield from [brief("Proxies", "None were looked for.")] if public.part("model") else ()
        return
    if not any(attribute["inputs"] for attribute in attributes):
        guessed = (own for own in attributes if own["together"] is not None)
        together = "".join(
            f" Together they predict {own['attribute']} with an AUC of {figure(own['together'])}, "
            "where 0.5 is chance."
            for own in guessed
        )
        yield brief("Proxies", f"No single input is a proxy.{together}")
        return
    yield Heading("Proxies", basis="Estimated")
    yield Paragraph(
        "A proxy is an input from which a sensitive attribute can be guessed. The figure is the AUC of that "
        "guess on held-out rows, for the group that is easiest to tell: 0.5 is chance, and 1 gives it away."
    )
    rows: list[list[Text]] = []
    for attribute in attributes:
        name = attribute["attribute"]
        if attribute["together"] is not None:
            rows.append([Strong(name), "all other inputs together", figure(attribute["together"])])
        for proxy in attribute["inputs"][:_MOST_PROXIES]:
            values = map(Aside, causes.revealing(proxy["reveals"], public))
            rows.append([name, [proxy["input"], *values], figure(proxy["auc"])])
        if more := len(attribute["inputs"][_MOST_PROXIES:]):
            rows.append([name, Aside(f"The JSON has {more:,} more."), ""])
    yield PageTable([PageColumn("Attribute"), PageColumn("Guessed from"), *numbers("AUC")], rows)


def drivers(public: Public) -> Iterator[Block]:
    """Each input's part of each gap that breaks a requirement."""
    gaps = [own for own in public.part("drivers") or () if not own["hidden"]]
    if not gaps:
        return
    yield Heading("What drives the gaps", basis="Estimated")
    yield Paragraph(
        "Each input's part of a gap that breaks a requirement. The parts add up to the gap. "
        "They show how the model uses its inputs, and not why the groups differ in them."
    )
    for gap in gaps[:_MOST_GAPS]:
        yield from _drivers_of(gap, public)
    if more := len(gaps[_MOST_GAPS:]):
        yield note(f"The JSON explains {counted(more, 'more gap')}.")


def _drivers_of(gap: Json, public: Public) -> Iterator[Block]:
    def size(value: float) -> str:
        return f"{100 * value:+.1f}" if gap["is_rate"] else figure(value)

    is_against_rest = parsed(gap["reference"]) == sx.Not(parsed(gap["rows"]))
    reference = "everyone else" if is_against_rest else public.label(gap["reference"])
    sides = f"{public.label(gap['rows'])} against {reference}"
    yield Heading(f"{sides}: {size(gap['gap'])}{' points' if gap['is_rate'] else ''}", 3)
    parts = {own["input"]: own["contribution"] for own in gap["inputs"]}
    largest = max(map(abs, parts.values())) or 1
    rows: list[list[Text]] = [
        [name, size(part), charts.share_bar(part / largest, "fail" if part * gap["gap"] > 0 else "plain")]
        for name, part in list(parts.items())[:_MOST_DRIVERS]
    ]
    if rest := list(parts.values())[_MOST_DRIVERS:]:
        rows.append([counted(len(rest), "other input"), size(sum(rest)), ""])
    yield PageTable([PageColumn("Input"), *numbers("Part"), PageColumn("", "plot tight")], rows)


def alternatives(public: Public) -> Iterator[Block]:
    """The other models, beside the certified one."""
    stated = public.part("alternatives") or ()
    others = list(filter(None, stated))
    if len(others) < len(stated):
        yield brief(
            "Alternatives",
            f"The figures of {counted(len(stated) - len(others), 'model')} could not be checked, "
            "and are left out.",
        )
    elif not others and public.part("model") and not public["joint"]:
        yield brief("Alternatives", "No other model was given for comparison.")
    if not others:
        return
    yield Heading("Alternatives that were compared", basis="Measured")
    yield Paragraph(
        "Each model on the same rows, under the same policy. A requirement shows its worst group."
    )
    rows: list[list[Text]] = [["Verdict", *(badge(own["verdict"]) for own in (public.document, *others))]]
    if overall := (public.part("performance") or {}).get("overall"):
        keys = (key for key in _FIGURES if overall[key] is not None)
        rows += [[_FIGURES[key], *(_figure(own, key) for own in (overall, *others))] for key in keys]
    for index, line in enumerate(public.requirements):
        worst = None if line["is_universal"] else next(iter(line.worst_first), None)
        own = (worst or {"value": None}) | {"verdict": line["verdict"], "hidden": False}
        cases = [own, *(other["requirements"][index] for other in others)]
        name = f"{index + 1}. {line.title}"
        rows.append([name, *(_worst_case(case, line, public) for case in cases)])
    yield PageTable(
        [PageColumn(), *numbers("The certified model", *(other["name"] for other in others))], rows
    )


def _worst_case(case: Json, line: PublicLine, public: Public) -> Text:
    verdict = badge(case["verdict"], line["kind"])
    if case["value"] is None or case["hidden"]:
        return verdict
    unit = public.unit(line["results"][0]) if line["results"] else None
    label = public.label(case["group"])
    return [
        f"{amount(case['value'], unit, line['bounds'])} ",
        verdict,
        Aside(label if len(label) < 45 else f"{label[:42]}…"),
    ]
