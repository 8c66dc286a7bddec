"""The words behind `sensitive gender in comment`: the shipped ones, or those of the user's file."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path

from fairlogic.language import statements as st
from fairlogic.language.diagnostics import Place, closest, error, folded, listing
from fairlogic.language.program import path_of
from fairlogic.language.resources import shipped
from fairlogic.language.text_files import read_text

_FORMS = 'write {"religion": ["sikh", "taoist"]} in a .json file, or one   religion,sikh   a line'


def read_terms(statement: st.SensitiveTerms) -> dict[str, tuple[str, ...]]:
    """The terms of each attribute that the statement names."""
    path = path_of(statement.terms) if statement.terms else shipped("models") / "identity-terms.json"
    text = read_text(path, statement.terms.span if statement.terms else None)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "["))
    listed = _from_json(text, path) if is_json else _from_lines(text, path)
    found = {}
    for name in statement.attributes:
        # A plain list belongs to the statement's one attribute.
        terms = listed.get(folded(name.name), listed.get("") if len(statement.attributes) == 1 else None)
        distinct = {folded(term): " ".join(term.split()) for term in terms or () if term.strip()}
        if not distinct:
            named = [key for key in listed if key]
            similar = closest(name.name, named)
            hint = f"did you mean {similar}?" if similar else f"there are terms for {listing(named)}"
            own = "" if statement.terms else '; name your own with   terms "file"'
            raise error(f"there are no terms for `{name.name}`", name.span, hint + own if named else _FORMS)
        found[name.name] = tuple(distinct.values())
    return found


def _from_json(text: str, path: Path) -> dict[str, list[str]]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as failure:
        raise error(f"this is not JSON: {failure.msg}", Place(str(path), failure.lineno), _FORMS) from None
    except RecursionError:
        document = None
    lists = document if isinstance(document, dict) else {"": document}
    if not all(
        isinstance(terms, list) and all(isinstance(t, str) for t in terms) for terms in lists.values()
    ):
        raise error("terms are lists of text", Place(str(path)), _FORMS)
    return {folded(name): terms for name, terms in lists.items()}


def _from_lines(text: str, path: Path) -> dict[str, list[str]]:
    separator = next(iter(re.findall(r"[,;\t]", text)), ",")
    listed: dict[str, list[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            cells = [cell for cell in next(csv.reader([line], delimiter=separator), []) if cell.strip()]
        except csv.Error as failure:
            raise error(f"this line cannot be read: {failure}", Place(str(path), number), _FORMS) from None
        if len(cells) > 2:
            raise error("a line holds a term, or an attribute and a term", Place(str(path), number), _FORMS)
        if cells and not line.lstrip().startswith("#"):
            listed.setdefault(folded(cells[0]) if cells[1:] else "", []).append(cells[-1])
    return listed
