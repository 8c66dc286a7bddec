"""The first screen: the verdict, who is worse off, how decisions are made, and what the audit leaves out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages import causes
from fairlogic.certificate.pages.blocks import (
    Block,
    Glossary,
    Inline,
    PageColumn,
    PageTable,
    Paragraph,
    Strong,
    Text,
    Title,
)
from fairlogic.certificate.pages.numbers import bound_amount, percent, result_amount
from fairlogic.certificate.pages.policy import decision_rule, period, settlements
from fairlogic.certificate.pages.public import Public, PublicLine
from fairlogic.certificate.pages.verdicts import badge, headline, outcome
from fairlogic.certificate.pages.words import RELATIONS, sentence_case, words_for
from fairlogic.language import statements as st
from fairlogic.language.diagnostics import counted, listing

_MOST_NAMED = 3
_MOST_UNJUDGED = 8
# The rate of a smaller group than this is too unsteady to lead with.
_FEWEST_TO_RANK = 30
_PAY_GAPS = ("Gap in mean", "Gap in median")


def first_screen(public: Public) -> Iterator[Block]:
    """All that a reader must know before signing."""
    document = public.document
    issued = f"Issued on {public['created'][:10]}"
    yield Title(public["title"], issued, headline(document), outcome(document))
    lines = [
        (number, line) for number, line in enumerate(public.requirements, 1) if line["kind"] == "require"
    ]
    shortfalls = [
        Paragraph(text, line["verdict"])
        for number, line in lines
        for text in _shortfalls(number, line, public)
    ]
    yield Glossary(
        [
            ("What falls short", [*shortfalls, *_each(_doubts(public)), *_each(_excused(public))]),
            ("Who is worse off", _each([*_widest_gaps(public), *_pay_gaps(public)])),
            ("The weakest protection", _joined(_weakest_protection(public))),
            ("The decision rule", _joined(decision_rule(public))),
            ("The rows", _joined(_rows(public))),
            ("The period", _joined(period(public))),
            ("Not judged", _each(text for number, line in lines for text in _unjudged(number, line, public))),
            ("Set by the policy", _joined(settlements(public))),
            ("Owner", _each(filter(None, [public["owner"]]))),
            ("Conditions of use", _each(filter(None, [public["conditions"]]))),
        ]
    )
    if public.requirements:
        columns = [
            PageColumn("", "tight"),
            PageColumn("Requirement"),
            PageColumn("Evidence", "soft"),
            PageColumn("Verdict", "tight"),
        ]
        yield PageTable(
            columns,
            [_summary_row(number, line, public) for number, line in enumerate(public.requirements, 1)],
        )
    notes = (own for own in public["warnings"] if not causes.is_of_few(own, public))
    for text in dict.fromkeys(causes.diagnostic(own, public) for own in notes):
        yield Paragraph(f"Note: {text}", "note")


def _each(sentences: Iterable[str]) -> list[Paragraph]:
    return list(map(Paragraph, sentences))


def _joined(sentences: Iterable[str]) -> list[Paragraph]:
    return _each(filter(None, [" ".join(sentences)]))


def _summary_row(number: int, line: PublicLine, public: Public) -> list[Text]:
    name: list[Inline] = [Strong(f"{sentence_case(line['name'])}."), " "] if line["name"] else []
    return [
        str(number),
        [*name, public.sentence(line)],
        causes.basis(line),
        badge(line["verdict"], line["kind"]),
    ]


def _shortfalls(number: int, line: PublicLine, public: Public) -> Iterator[str]:
    if line["verdict"] == "pass":
        return
    name = f"Requirement {number}" + (f" ({line['name']})" if line["name"] else "")
    opening = f"{name} {'fails' if line['verdict'] == 'fail' else 'is undecided'}"
    missed = [result for result in line.worst_first if result["verdict"] == line["verdict"]]
    if line["is_universal"] or line["doubts"] or not missed:
        yield " ".join([f"{opening}.", *_reasons(line, public)])
        return
    for result in missed[:_MOST_NAMED]:
        yield f"{opening} {_whom(result, line, public)}: {_shortfall(result, line, public)}"
    if more := missed[_MOST_NAMED:]:
        yield f"{opening} for {counted(len(more), 'more group')}."


def _reasons(line: PublicLine, public: Public) -> list[str]:
    """Why a line does not pass, where no group's figure says it."""
    hindrances = [] if line["verdict"] == "fail" else causes.hindrances(line, public)
    if line["is_universal"]:
        return [public.sentence(line), *hindrances]
    if hindrances:
        return hindrances
    if undefined := [public.words(own["group"]) for own in line.results if own["verdict"] == line["verdict"]]:
        return [f"Its measure is undefined where {listing(undefined)}."]
    return ["The figures that show it are hidden."]


def _whom(result: Json, line: PublicLine, public: Public) -> str:
    who = "for everyone" if result["group"] == "true" else f"where {public.words(result['group'])}"
    if line["basis"] == "measured":
        return f"{who} ({_size(result['group_rows'], result['people'])})"
    return f"{who} ({counted(result['group_rows'], 'input')})"


def _shortfall(result: Json, line: PublicLine, public: Public) -> str:
    """A group's figure against the line's bounds."""
    unit = public.unit(result)
    bounds = line["bounds"]
    limits = (RELATIONS.get(own["operator"], "") + bound_amount(own["value"], unit) for own in bounds)
    measure = public.heading(result)
    if measure != result["measure"]:
        measure = f"the {measure[0].lower()}{measure[1:]}" + ("," if "," in measure else "")
    sentence = f"{measure} is {result_amount(result, unit, bounds)}, and must be {' and '.join(limits)}."
    remark = causes.remark(result, line, public)
    return sentence + _direction(result, public) + (f" But {remark}." if remark else "")


def _doubts(public: Public) -> Iterator[str]:
    """Those that stand with no line that they leave undecided."""
    said = [own for line in public.requirements if line["verdict"] != "fail" for own in line["doubts"]]
    codes = {own["code"] for own in said}
    yield from (
        f"A doubt: {causes.diagnostic(own, public)}" for own in public["doubts"] if own["code"] not in codes
    )


def _excused(public: Public) -> Iterator[str]:
    if count := sum(bool(result.get("excused")) for line in public.requirements for result in line.results):
        yield (
            f"{counted(count, 'group')} fell short and {'was' if count == 1 else 'were'} "
            "excused by the policy; see below."
        )


def _direction(result: Json, public: Public) -> str:
    """Which way a gap in pay points, if the requirement is on its size and a report has its sign."""
    for line in public.reports:
        for signed in line.results:
            is_same = signed["group"] == result["group"] and result["measure"] == f"abs({signed['measure']})"
            if is_same and signed["value"] and public.heading(signed).startswith(_PAY_GAPS):
                return f" Women get {'less' if signed['value'] > 0 else 'more'} than men."
    return ""


def _widest_gaps(public: Public) -> Iterator[str]:
    for attribute in (public.part("performance") or {}).get("attributes", ()):
        groups = attribute["groups"]
        rated = [group for group in groups if group["selection_rate"] is not None and not group["hidden"]]
        large = [group for group in rated if group["people"] >= _FEWEST_TO_RANK]
        ranked = sorted(large if len(large) > 1 else rated, key=lambda group: group["selection_rate"])
        if len(ranked) < 2:
            continue
        lowest, highest = (_rate_of(group, public) for group in (ranked[0], ranked[-1]))
        gap = 100 * (ranked[-1]["selection_rate"] - ranked[0]["selection_rate"])
        remark = " Small groups are not ranked." if len(ranked) < len(groups) else ""
        if hidden := [own for own in groups if own["hidden"] and not public.is_small(own["people"])]:
            names = listing(public.words(own["group"]) for own in hidden)
            remark = f" The rate is hidden where {names}, so the widest gap may be another."
        yield (
            f"The decision is favourable for {lowest}, against {highest}: a gap of {gap:.1f} points.{remark}"
        )


def _rate_of(group: Json, public: Public) -> str:
    words = public.words(group["group"])
    who = f"the group {words}" if public.label(group["group"]) == words else f"those whose {words}"
    return f"{percent(group['selection_rate'])} of {who}"


def _weakest_protection(public: Public) -> Iterator[str]:
    """Beside a hidden figure, the share is given so roughly that the figure cannot be worked out from it."""
    weakest = public.part("protection")
    if not weakest:
        return
    lost = "favourable decisions" if weakest["outcome"] == "decision" else weakest["outcome"]
    who = f"Those whose {public.words(weakest['group'])}"
    if weakest["harm"] is None:
        change = "could be charged double" if weakest["is_price"] else f"could lose all their {lost}"
        yield f"{who} {change}, and no requirement would fail."
    else:
        step = 25 if public.hides_figures else 1
        share = step * math.ceil(round(100 * weakest["harm"] / step, 9))
        change = (
            f"could be charged up to {share}% more"
            if weakest["is_price"]
            else f"could lose up to {share}% of their {lost}"
        )
        yield f"{who} {change} before a requirement fails."
    if weakest["smaller_groups"]:
        yield f"That leaves out {counted(weakest['smaller_groups'], 'group')} that this page may not name."


def _pay_gaps(public: Public) -> Iterator[str]:
    for result in (result for line in public.reports for result in line.results):
        if result["group"] != "true" or result["value"] is None:
            continue
        heading = public.heading(result)
        size = f"{percent(abs(result['value']))} {'below' if result['value'] >= 0 else 'above'} men's"
        if heading in ("Gap in mean pay", "Gap in median pay"):
            yield f"Over all workers, women's {heading.removeprefix('Gap in ')} is {size}."
        elif heading.startswith("Pay gap, with"):
            yield f"With the policy's controls held equal, women's pay is {size}."


def _rows(public: Public) -> Iterator[str]:
    files = public.files("data")
    people = f", which stand for {public['people']:,} people" if public["people"] != public["rows"] else ""
    yield f"The audit used {counted(public['rows'], 'row')}{f' of {files}' if files else ''}{people}."
    if public["source"]:
        yield f"Their source is: {public['source'].removesuffix('.')}."
    data = public.program.one(st.Data)
    if data and data.weight and not data.copies:
        yield f"They are weighted by {data.weight.name}."
    if estimated := listing(public.program.probable):
        yield (
            f"No row shows its {estimated}: that is known only by probability, "
            "so each group's figures are estimates."
        )
    if data and data.where:
        yield f"They are those where {words_for(data.where)}."
    if public["rows_excluded"]:
        yield f"The policy's filter left out {counted(public['rows_excluded'], 'other row')}."
    if public["rows_unknown"]:
        yield f"It also left out {counted(public['rows_unknown'], 'row')} that it could not place."
    lines = [line for line in (*public.requirements, *public.reports) if line["basis"] == "measured"]
    if missing := max((line["missing"] for line in lines), default=0):
        yield f"Some of the rows used lack a value, so a figure below leaves out as many as {missing:,}."
    elif not any(
        (
            public["rows_excluded"],
            public["rows_unknown"],
            *(line["excluded"] + line["not_compared"] for line in lines),
        )
    ):
        yield "None was left out."


def _unjudged(number: int, line: PublicLine, public: Public) -> Iterator[str]:
    """The groups that a requirement leaves out by its `if`, or for want of a peer."""
    groups = sorted((*line["excluded"], *line["not_compared"]), key=lambda group: -group["people"])
    large = [group for group in groups if line.is_about_inputs or not public.is_small(group["people"])]
    parts = []
    if large:
        named = listing((_unjudged_group(group, public) for group in large), _MOST_UNJUDGED)
        parts.append(
            f"the rows where {named}" + (", which are all listed below" if large[_MOST_UNJUDGED:] else "")
        )
    if small := len(groups) - len(large):
        parts.append(public.too_small(small))
    if parts:
        yield f"Requirement {number} does not judge {', nor '.join(parts)}."


def _unjudged_group(group: Json, public: Public) -> str:
    rate = "" if group["rate"] is None or group["hidden"] else f", {percent(group['rate'])} favourable"
    size = (
        counted(group["rows"], "row") if group["rows"] == group["people"] else f"{group['people']:,} people"
    )
    return f"{public.words(group['group'])} ({size}{rate})"


def _size(rows: int, people: int) -> str:
    return counted(rows, "row") if rows == people else f"{people:,} people"
