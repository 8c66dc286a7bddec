"""Takes the outcomes of small cells out of a document before its pages are made."""

from __future__ import annotations

import re
from copy import deepcopy

from fairlogic.certificate.folder import Json

# The columns that count a group, and say nothing of its outcomes.
_SIZES = ("People", "Share")
_LEFT_OUT_RATE = re.compile(r"the selection rate of the ([\d,]+) rows? left out")
_NO_RESULT = dict.fromkeys(("value", "low", "high", "reason", "estimates", "excused"))


def concealed(document: Json) -> Json:
    """A copy in which each such cell has no figures and `is_hidden`. Its `hidden_cells` counts them."""
    document = deepcopy(document)
    cells = _Cells(document["min_cell"])
    # A warning names the rows that were left out, and their rate may rest on fewer people than that.
    hidden_left_out = set()
    for line in (*document["requirements"], *document["reports"]):
        for result in line["results"]:
            if result["heading"] not in _SIZES:
                cells.hide(result, result["fewest_rows"], {**_NO_RESULT, "verdict": "hidden"})
        for group in (*line["excluded"], *line["not_compared"]):
            cells.hide(group, group["fewest_rows"], {"rate": None})
        if any(cells.is_small(doubt["rows"] or 0) for doubt in line.get("doubts", ())):
            line["reason"] = "there is a doubt about rows that are too few to show"
        if cells.is_small(line["missing_fewest_rows"]):
            line["missing_rate"] = None
            hidden_left_out.add(line["missing"])
    figures = dict.fromkeys(("selection_rate", "accuracy", "auc"))
    if performance := document["performance"]:
        groups = (group for attribute in performance["attributes"] for group in attribute["groups"])
        for group in (performance["overall"], *groups):
            cells.hide(group, group["fewest_rows"], figures)
    for alternative in document["alternatives"]:
        cells.hide(alternative, document["rows"], figures)
        for worst in alternative["requirements"]:
            cells.hide(worst, worst["fewest_rows"], {"value": None, "group": None})
    document["drivers"] = [own for own in document["drivers"] if not cells.is_small(own["fewest_rows"])]
    if mined := document["subgroups"]:
        shown = [group for group in mined["groups"] if not cells.is_small(group["rows"])]
        mined["optimal"] &= shown[:1] == mined["groups"][:1]
        mined["groups"] = shown
    document["warnings"] = [
        text
        for text in document["warnings"]
        if (rows := _rows_named(text)) not in hidden_left_out and not cells.is_small(rows)
    ]
    return document | {"hidden_cells": cells.hidden}


class _Cells:
    """Hides small cells, and counts them."""

    def __init__(self, fewest_rows: int) -> None:
        self._fewest_rows = fewest_rows
        self.hidden = 0

    def is_small(self, rows: int) -> bool:
        return 0 < rows < self._fewest_rows

    def hide(self, cell: Json, rows: int, blanks: Json) -> None:
        if self.is_small(rows):
            cell.update(blanks, is_hidden=True)
            self.hidden += 1


def _rows_named(warning: str) -> int:
    """The number of rows whose selection rate a warning gives, or 0."""
    found = _LEFT_OUT_RATE.match(warning)
    return int(found[1].replace(",", "")) if found else 0
