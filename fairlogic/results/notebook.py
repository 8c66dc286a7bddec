"""A result's JSON document as HTML tables, for notebooks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from fairlogic.measures.figures import number_text

_TABLES = (
    "doubts",
    "groups",
    "conditions",
    "rules",
    "examples",
    "counterexamples",
    "changed",
    "evaluations",
    "frontier",
    "models",
    "proxies",
)
_HIDDEN = ("data", "exact", "file", "requirements", "reports", "reveals")
_MODELS = ("before", "after", "retrained", "dropped", "baseline")
_MOST_ROWS = 100


def as_html(summary: str, document: Mapping[str, Any]) -> str:
    """The summary in bold, then a table for each line and for each list in `document`."""
    parts = [f"<p><strong>{escape(summary)}</strong></p>"]
    for line in (*document.get("requirements", ()), *document.get("reports", ())):
        parts.append(f"<p>{line['verdict'] or 'report'}: <code>{escape(line['source'])}</code></p>")
        parts.append(_table(line["results"]))
    parts.append(
        _table(
            [{"model": key, **document[key]} for key in _MODELS if "accuracy" in (document.get(key) or ())]
        )
    )
    if "rate" in document:
        parts.append(_table([{"rate": document["question"], **document["rate"]}]))
    for key in _TABLES:
        if isinstance(document.get(key), list):
            parts.append(_table(document[key]))
    for driver in document.get("drivers", ()):
        parts.append(f"<p>{number_text(driver['gap'])}: <code>{escape(driver['measure'])}</code></p>")
        parts.append(_table(driver["inputs"]))
    differences = document.get("differences", ())
    parts.append(
        _table([{"difference": found} if isinstance(found, str) else found for found in differences])
    )
    return "\n".join(part for part in parts if part)


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    """A table with the first row's keys as columns, less the hidden and the empty ones."""
    if not rows:
        return ""
    keys = [key for key in rows[0] if key not in _HIDDEN and any(row.get(key) is not None for row in rows)]
    head = "".join(f"<th>{escape(key)}</th>" for key in keys)
    body = "".join(_row(row, keys) for row in rows[:_MOST_ROWS])
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    if len(rows) > _MOST_ROWS:
        table += f"<p>and {len(rows) - _MOST_ROWS:,} more</p>"
    return table


def _row(row: Mapping[str, Any], keys: Sequence[str]) -> str:
    cells = "".join(f"<td>{_cell(row.get(key))}</td>" for key in keys)
    return f"<tr>{cells}</tr>"


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("value", value)
    if value is None:
        return ""
    if isinstance(value, float):
        return number_text(value)
    # In code, so that a notebook does not read dollar signs as mathematics.
    return f"<code>{escape(str(value))}</code>"
