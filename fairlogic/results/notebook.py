"""A result's JSON document as HTML tables, for notebooks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from fairlogic.measures.figures import number_text

_TABLES = (
    "groups",
    "conditions",
    "rules",
    "examples",
    "counterexamples",
    "changed",
    "evaluations",
    "frontier",
)
_HIDDEN = ("exact", "file", "requirements")
_MOST_ROWS = 100


def as_html(summary: str, document: Mapping[str, Any]) -> str:
    parts = [f"<p><strong>{escape(summary)}</strong></p>"]
    for line in (*document.get("requirements", ()), *document.get("reports", ())):
        parts += [
            f"<p>{line['verdict'] or 'report'}: <code>{escape(line['source'])}</code></p>",
            _table(line["results"]),
        ]
    models = [
        {"model": key, **document[key]}
        for key in ("before", "after", "retrained", "dropped")
        if key in document
    ]
    parts += [
        _table(models),
        _table([{"rate": document["question"], **document["rate"]}] if "rate" in document else []),
    ]
    parts += [_table(document[key]) for key in _TABLES if isinstance(document.get(key), list)]
    parts += [_table([{"difference": text} for text in document.get("differences", ())])]
    return "\n".join(filter(None, parts))


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    keys = [
        key
        for key in (rows[0] if rows else ())
        if key not in _HIDDEN and any(row.get(key) is not None for row in rows)
    ]
    head = "".join(f"<th>{escape(key)}</th>" for key in keys)
    body = "".join(
        f"<tr>{''.join(f'<td>{_cell(row.get(key))}</td>' for key in keys)}</tr>" for row in rows[:_MOST_ROWS]
    )
    rest = f"<p>and {len(rows) - _MOST_ROWS:,} more</p>" if len(rows) > _MOST_ROWS else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{rest}" if rows else ""


def _cell(value: Any) -> str:
    value = value.get("value", value) if isinstance(value, dict) else value
    if value is None:
        return ""
    if isinstance(value, float):
        return number_text(value)
    # In code, so that a notebook does not read dollar signs as mathematics.
    return f"<code>{escape(str(value))}</code>"
