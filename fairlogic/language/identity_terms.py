"""The words behind `sensitive gender in comment`: the shipped ones, or those of the user's file."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path

from fairlogic.language import statements as st
from fairlogic.language.diagnostics import Place, closest, error, folded, listing
from fairlogic.language.program import path_of
from fairlogic.language.text_files import read_text
from fairlogic.runtime.version import shipped

_FORMS = 'write {"religion": ["sikh", "taoist"]} in a .json file, or one   religion,sikh   a line'


def read_terms(statement: st.SensitiveTerms) -> dict[str, tuple[str, ...]]:
    """The terms of each attribute that the statement names."""
    lists = _read_lists(statement)
    # A plain list belongs to the statement's one attribute.
    plain_list = lists.get("", []) if len(statement.attributes) == 1 else []
    terms_by_attribute = {}
    for attribute in statement.attributes:
        terms = lists.get(folded(attribute.name), plain_list)
        distinct = {folded(term): " ".join(term.split()) for term in terms if term.strip()}
        if not distinct:
            hint = _no_terms_hint(attribute.name, lists, is_shipped=statement.terms is None)
            raise error(f"there are no terms for `{attribute.name}`", attribute.span, hint)
        terms_by_attribute[attribute.name] = tuple(distinct.values())
    return terms_by_attribute


def _read_lists(statement: st.SensitiveTerms) -> dict[str, list[str]]:
    """The file's terms by attribute. Those that name no attribute are under the empty name."""
    if statement.terms:
        path = path_of(statement.terms)
        text = read_text(path, statement.terms.span)
    else:
        path = shipped("models") / "identity-terms.json"
        text = read_text(path)
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
        return _from_json(text, path)
    return _from_lines(text, path)


def _no_terms_hint(name: str, lists: dict[str, list[str]], is_shipped: bool) -> str:
    attributes = [attribute for attribute in lists if attribute]
    if not attributes:
        return _FORMS
    similar = closest(name, attributes)
    hint = f"did you mean {similar}?" if similar else f"there are terms for {listing(attributes)}"
    if is_shipped:
        hint += '; name your own with   terms "file"'
    return hint


def _from_json(text: str, path: Path) -> dict[str, list[str]]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as failure:
        raise error(f"this is not JSON: {failure.msg}", Place(str(path), failure.lineno), _FORMS) from None
    except RecursionError:
        document = None
    lists = document if isinstance(document, dict) else {"": document}
    for terms in lists.values():
        if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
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
            attribute = folded(cells[0]) if len(cells) == 2 else ""
            listed.setdefault(attribute, []).append(cells[-1])
    return listed
