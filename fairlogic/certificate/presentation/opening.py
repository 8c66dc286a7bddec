"""The sentences of the first screen: who is worse off, how decisions are made, and which rows were used."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePosixPath

from fairlogic.certificate.folder import Json
from fairlogic.certificate.presentation.numbers import amount, figure, result_amount
from fairlogic.certificate.presentation.words import RELATIONS, label, words
from fairlogic.language.diagnostics import counted, listing

_MOST_NAMED = 3
_MOST_UNJUDGED = 8
# The rate of a smaller group than this is too unsteady to lead with.
_FEWEST_TO_RANK = 30
_PAY_GAPS = ("Gap in mean", "Gap in median")


def opening(document: Json) -> Json:
    """Each part is a list of sentences."""
    lines = [
        (number, line) for number, line in enumerate(document["requirements"], 1) if line["kind"] == "require"
    ]
    return {
        "shortfalls": [text for number, line in lines for text in _shortfalls(number, line, document)],
        "gaps": [*_widest_gaps(document), *_pay_gaps(document)],
        "decision": list(_decision_rule(document)),
        "rows": list(_rows(document)),
    }


def worst_first(line: Json) -> list[Json]:
    """A requirement's results that have a value and are not excused, the furthest from its bounds first."""

    def excess(result: Json) -> float:
        value = result["value"]
        gaps = {"<": 1, ">": -1}
        return float(
            max(
                gaps[bound["operator"][0]] * (value - bound["value"])
                if bound["operator"][0] in gaps
                else abs(value - bound["value"])
                for bound in line["bounds"]
            )
        )

    valued = [own for own in line["results"] if own["value"] is not None and not own.get("excused")]
    return sorted(valued, key=excess, reverse=True) if line["bounds"] else valued


def _shortfalls(number: int, line: Json, document: Json) -> Iterator[str]:
    if line["verdict"] == "pass":
        return
    name = f"Requirement {number}" + (f" ({line['name']})" if line["name"] else "")
    outcome = "fails" if line["verdict"] == "fail" else "is undecided"
    missed = [result for result in worst_first(line) if result["verdict"] == line["verdict"]]
    if line.get("doubts"):
        yield f"{name} {outcome}: {line['reason']}."
        return
    if line["is_universal"] or not missed:
        is_hidden = any(result.get("is_hidden") for result in line["results"])
        reasons = (own["reason"] for own in (line, *line["results"]) if own["verdict"] == line["verdict"])
        why = next(
            filter(None, reasons), "a group that is too small to show does not pass" if is_hidden else ""
        )
        yield (
            f"{name} {outcome}: {why}."
            if why and not line["is_universal"]
            else f"{name} {outcome}. {line['sentence']}"
        )
        return
    for result in missed[:_MOST_NAMED]:
        limits = " and ".join(
            RELATIONS.get(bound["operator"], "") + _bound(bound["value"], result["unit"])
            for bound in line["bounds"]
        )
        heading = result["heading"]
        measure = heading if heading == result["measure"] else f"the {heading[0].lower()}{heading[1:]}"
        measure += "," if "," in heading and heading != result["measure"] else ""
        size = f"{measure} is {result_amount(result, line['bounds'])}, and must be {limits}."
        is_doubted = line["verdict"] != "fail" and result["reason"]
        doubt = f" The reason: {result['reason']}." if is_doubted else ""
        who = "for everyone" if result["group"] == "true" else f"where {words(result['group'])}"
        rows = counted(result["group_rows"], "row")
        yield f"{name} {outcome} {who} ({rows}): {size}{_direction(result, document)}{doubt}"
    if more := missed[_MOST_NAMED:]:
        yield f"{name} {outcome} for {counted(len(more), 'more group')}."


def _bound(value: float, unit: str | None) -> str:
    return f"{100 * value:g}%" if unit == "share" else f"{value:g}"


def _direction(result: Json, document: Json) -> str:
    """Which way a gap in pay points, if the requirement is on its size and a report has its sign."""
    for line in document["reports"]:
        for signed in line["results"]:
            is_same = signed["group"] == result["group"] and result["measure"] == f"abs({signed['measure']})"
            if is_same and signed["value"] and signed["heading"].startswith(_PAY_GAPS):
                return f" Women get {'less' if signed['value'] > 0 else 'more'} than men."
    return ""


def _widest_gaps(document: Json) -> Iterator[str]:
    for attribute in (document["performance"] or {}).get("attributes", ()):
        rated = [group for group in attribute["groups"] if group["selection_rate"] is not None]
        large = [group for group in rated if group["rows"] >= _FEWEST_TO_RANK]
        ranked = sorted(large if len(large) > 1 else rated, key=lambda group: group["selection_rate"])
        if len(ranked) < 2:
            continue
        lowest, highest = (
            f"{amount(group['selection_rate'], 'share')} of those whose {words(group['group'])}"
            if label(group["group"]) != words(group["group"])
            else f"{amount(group['selection_rate'], 'share')} of the group {label(group['group'])}"
            for group in (ranked[0], ranked[-1])
        )
        gap = 100 * (ranked[-1]["selection_rate"] - ranked[0]["selection_rate"])
        small = (
            f" Groups under {_FEWEST_TO_RANK} rows are not ranked."
            if len(ranked) < len(attribute["groups"])
            else ""
        )
        yield f"The decision is favourable for {lowest}, against {highest}: a gap of {gap:.1f} points.{small}"


def _pay_gaps(document: Json) -> Iterator[str]:
    results = (result for line in document["reports"] for result in line["results"])
    for result in results:
        if result["group"] != "true" or result["value"] is None:
            continue
        size = f"{amount(abs(result['value']), 'share')} {'below' if result['value'] >= 0 else 'above'} men's"
        if result["heading"] in ("Gap in mean pay", "Gap in median pay"):
            yield f"Over all workers, women's {result['heading'].removeprefix('Gap in ')} is {size}."
        elif result["heading"].startswith("Pay gap, with"):
            yield f"With the policy's controls held equal, women's pay is {size}."


def _decision_rule(document: Json) -> Iterator[str]:
    decision = document["decision"]
    model = document["model"]
    if decision is None:
        yield "The policy is about recorded figures, and names no decision."
        return
    if joint := document["joint"]:
        yield (
            "These rows were decided jointly, to meet the policy. Otherwise identical rows may be treated "
            "differently by group, which some law forbids. Nothing here holds for another batch."
        )
        yield f"{counted(joint['changed'], 'decision')} changed from what the rules alone give."
    if decision["is_recorded"]:
        favourable = words(decision["formula"]) if decision["formula"] else "the column decision says so"
        yield f"The decisions are those on record. One is favourable where {favourable}."
    elif decision["formula"]:
        is_plain = decision["cut_off"] is None or "(" not in decision["formula"]
        cut_off = "" if is_plain else f" On these rows, that cut-off is {figure(decision['cut_off'])}."
        yield f"A decision is favourable where {words(decision['formula'])}.{cut_off}"
    elif decision["cut_off"] is not None:
        yield f"A decision is favourable where the score reaches {figure(decision['cut_off'])}."
    else:
        yield "A decision is favourable where the model itself predicts the favourable class."
    if model and not decision["is_recorded"]:
        files = _names(document["inputs"]["model"]["files"])
        favourable = ", ".join(
            f"{own:g}" if isinstance(own, float) else str(own) for own in document["favourable"]
        )
        name = f"{files} ({model['kind']})" if files else model["kind"]
        yield f"The model is {name}" + (f", and its favourable class is {favourable}." if favourable else ".")


def _rows(document: Json) -> Iterator[str]:
    files = _names(document["inputs"]["data"]["files"])
    yield f"The audit used {counted(document['rows'], 'row')}{f' of {files}' if files else ''}."
    if document["source"]:
        yield f"Their source is: {document['source'].removesuffix('.')}."
    if document["rows_excluded"]:
        yield f"The policy's filter left out {counted(document['rows_excluded'], 'other row')}."
    if document["rows_unknown"]:
        yield f"It also left out {counted(document['rows_unknown'], 'row')} that it could not place."
    missing = max((line["missing"] for line in (*document["requirements"], *document["reports"])), default=0)
    unjudged = list(_unjudged(document)) if document["format"] > 2 else []
    yield from unjudged
    if missing:
        yield f"Some of the rows used lack a value, so a figure below leaves out as many as {missing:,}."
    elif not unjudged and not document["rows_excluded"] and not document["rows_unknown"]:
        yield "None was left out."


def _unjudged(document: Json) -> Iterator[str]:
    """The groups that a requirement leaves out by its `if`, or for want of a peer."""
    for number, line in enumerate(document["requirements"], 1):
        groups = sorted((*line["excluded"], *line["not_compared"]), key=lambda group: -group["rows"])
        if groups and line["kind"] == "require":
            named = listing(map(_unjudged_group, groups), _MOST_UNJUDGED)
            yield f"Requirement {number} does not judge the rows where {named}."


def _unjudged_group(group: Json) -> str:
    rate = "" if group["rate"] is None else f", {amount(group['rate'], 'share')} favourable"
    return f"{words(group['group'])} ({counted(group['rows'], 'row')}{rate})"


def _names(paths: list[str]) -> str:
    return ", ".join(PurePosixPath(path).name for path in paths)
