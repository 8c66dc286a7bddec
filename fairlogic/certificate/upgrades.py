"""Lifts the JSON of an earlier format to the present one, a pure step at a time.

A step drops the prose, marks the facts that its format lacked as unstated, and gives its release's methods.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from fairlogic.certificate.comparison import UNSTATED
from fairlogic.certificate.folder import Json

_UNLISTED_VALUES = re.compile(r"(.*) is one of ([\d,]+) values, which are not listed", re.DOTALL)
_UNREADABLE = "proofs are for"


def upgraded(stored: Json) -> Json:
    """A document that meets its own format's schema, in the present shape."""
    document = deepcopy(stored)
    methods: Json = {}
    while step := _STEPS.get(document["format"]):
        methods = step(document) | methods
        document["format"] += 1
    if methods:
        _add(document, methods=methods)
    return document


def _from_format_1(document: Json) -> Json:
    _add(document, sources=[], layout="certificate", min_cell=5, joint=None, model_inputs=UNSTATED)
    for line in _lines(document):
        _unstated(line, "missing_rate", "not_compared", "reveals")
        for result in line["results"]:
            _unstated(result, "possible")
    groups = document["subgroups"]["groups"] if document["subgroups"] else []
    for result in (*groups, *(result for line in _lines(document) for result in line["results"])):
        # Its `rows` were the group's in all.
        _add(result, group_rows=result["rows"])
        result["rows"] = UNSTATED
    if document["verification"]:
        _unstated(document["verification"], "reveals")
    # Format 1 had no such parts.
    _set_aside(document, "performance", "alternatives", "drivers")
    return {
        "parts": ["lines", "subgroups", "search", "verification"],
        "has_own_intervals": False,
        "places_partial_rows": False,
        "hashes_names": False,
        "lists_blanks": False,
    }


def _from_format_2(document: Json) -> Json:
    _add(document, period=None, owner=None, conditions=None)
    alternatives = [
        {"name": entry["name"], "file": entry.pop("file"), "hash": entry.pop("hash")}
        for entry in document.get("alternatives", ())
    ]
    _add(document["inputs"], alternatives=alternatives)
    document["not_run"] = {
        part: "unreadable_model" if reason.startswith(_UNREADABLE) else UNSTATED
        for part, reason in document["not_run"].items()
    }
    _drop(document, "definitions", "warnings")
    _unstated(document, "is_random", "people", "warnings", "doubts", "rare_values")
    for line in _lines(document):
        _drop(line, "line", "sentence", "reason", "missing_fewest_rows")
        _unstated(line, "doubts", "obstacles", "is_missing_rate_hidden")
        line["domain"] = list(map(_domain_entry, line["domain"]))
        for result in line["results"]:
            _drop(result, "heading", "unit", "reason")
            _unstated(result, "among_shown")
    for figure in _figures(document):
        # It only chose what the pages hid, and was counted in another way.
        _drop(figure, "fewest_rows")
        _unstated(figure, "hidden", "people", "fewest_rows")
    if search := document["search"]:
        # Its rules were measured on rows that only its own search held out.
        _drop(search, "baseline", "rules", "rules_over", "notes")
        _add(search, rules=[], is_partial=UNSTATED, is_of_all_rows=UNSTATED)
    if verification := document["verification"]:
        _drop(verification, "reason")
        _unstated(verification, "effects", "volume")
        for condition in verification["conditions"]:
            _unstated(condition, "kind")
        verification["domain"] = list(map(_domain_entry, verification["domain"]))
    parts = ["lines", "decision", "model", "performance", "alternatives", "proxies", "drivers"]
    return {
        "parts": [*parts, "subgroups", "search", "verification"],
        "ready_policies": "0.2",
        "has_own_intervals": True,
        "places_partial_rows": True,
        "hashes_names": True,
        "lists_blanks": True,
        "covers_unseen_blanks": False,
        "proves_margins": False,
        "raises_doubts": False,
    }


def _lines(document: Json) -> list[Json]:
    return [*document["requirements"], *document["reports"]]


def _figures(document: Json) -> Iterator[Json]:
    """The entries of format 2 whose figures a page may have to hide."""
    for line in _lines(document):
        yield from (*line["results"], *line["excluded"])
        yield from () if line["not_compared"] is UNSTATED else line["not_compared"]
    if performance := document.get("performance"):
        yield performance["overall"]
        yield from (group for attribute in performance["attributes"] for group in attribute["groups"])
    for alternative in document.get("alternatives", ()):
        yield from (alternative, *alternative["requirements"])
    yield from document.get("drivers", ())
    yield from document["subgroups"]["groups"] if document["subgroups"] else ()
    yield from [document["search"]["rate"]] if document["search"] else ()
    yield from document["verification"]["conditions"] if document["verification"] else ()


def _domain_entry(text: str) -> Any:
    unlisted = _UNLISTED_VALUES.fullmatch(text)
    return {"column": unlisted[1], "values": int(unlisted[2].replace(",", "") or 0)} if unlisted else text


def _drop(entry: Json, *keys: str) -> None:
    for key in keys:
        entry.pop(key, None)


def _set_aside(entry: Json, *keys: str) -> None:
    """Give any of these keys that an entry has a name that no part claims."""
    entry.update({f"{key} (not of its format)": entry.pop(key) for key in keys if key in entry})


def _add(entry: Json, **facts: Any) -> None:
    _set_aside(entry, *facts)
    entry.update(facts)


def _unstated(entry: Json, *keys: str) -> None:
    _add(entry, **dict.fromkeys(keys, UNSTATED))


_STEPS: dict[int, Callable[[Json], Json]] = {1: _from_format_1, 2: _from_format_2}
