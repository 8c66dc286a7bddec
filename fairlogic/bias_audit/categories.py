"""Sorts the answers in a column of sex or of race into the categories of Local Law 144.

Those are the categories of the EEO-1 report. An answer that declines, or says that nobody knows, is in none.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairlogic.data import guessing
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import folded

HISPANIC_OR_LATINO = "Hispanic or Latino"
# Each category's name in the law, and its other usual spellings.
CATEGORIES = {
    "sex": {"Male": "m, man, men", "Female": "f, woman, women"},
    "race": {
        HISPANIC_OR_LATINO: "hispanic, latino, latina, latinx, hispanic latino, hispanic latinx",
        "White": "caucasian, white caucasian",
        "Black or African American": "black, african american",
        "Native Hawaiian or Pacific Islander": (
            "native hawaiian other pacific islander, native hawaiian, pacific islander, nhpi, nhopi"
        ),
        "Asian": "",
        "Native American or Alaska Native": (
            "american indian alaska native, american indian alaskan native, native american, "
            "american indian, alaska native, aian, amer indian eskimo"
        ),
        "Two or More Races": "two more, 2 more races, multiracial",
    },
    # The answers to a question on ethnicity alone.
    "hispanic": {
        HISPANIC_OR_LATINO: "yes, y, true, t, 1, 1 0, x",
        "Not Hispanic or Latino": "no, n, false, f, 0, 0 0",
    },
}
# These are none of the law's categories, but plainly categories.
_USUAL_ELSEWHERE = {
    "sex": "x, other, non binary, nonbinary, intersex, transgender, diverse",
    "race": (
        "other, other race, some other race, middle eastern, middle eastern north african, mena, "
        "asian pacific islander, asian pac islander"
    ),
}
_HISPANIC = re.compile(r"\b(hispanic|latin[oax])\b")
_DENIAL = re.compile(r"(no|not|non)\b.*|nonhispanic.*")
_NOT_HISPANIC = re.compile(r"\b(not|non) hispanic( or)?( latino)?\b")
_NO_ANSWER = re.compile(
    r"(i )?(declin|refus|prefer(s|red)? not|(choose|chose) not|rather not|(do|does|did) ?n ?o?t "
    r"(wish|want|care|answer|disclose|say|specify|identify|self|know|respond)|opt(ed)? out).*"
    r"|(un|not )(known|disclosed|specified|stated|reported|provided|answered|available|applicable|given"
    r"|declared|identified|collected|recorded)"
    r"|no (answer|response|data)|n ?a|none|null|nan|blank|missing|unk|u|"
)


@dataclass(frozen=True)
class Sorting:
    """A column's answers. `categories` has them by the name to show, and `unrecognised` are among those."""

    categories: Mapping[str, Sequence[str]]
    declined: Sequence[str]
    unrecognised: Sequence[str]
    # The others, by the law's name or by the one that the user gave.
    known: Mapping[str, Sequence[str]]

    def definition(self, table: Table, name: str, in_laws_words: bool = False) -> sx.Expr:
        """Each row's category, which is missing for one that declined."""
        categories = (
            {**self.known, **{own: [own] for own in self.unrecognised}} if in_laws_words else self.categories
        )
        if not categories:
            # This is missing in every row, and quotes no answer.
            blank = sx.missing(guessing.column(name))
            return sx.Call("case", (sx.And((blank, sx.Not(blank))), sx.Text("Known")))
        parts: list[sx.Expr] = []
        for category, answers in categories.items():
            parts += [guessing.is_among(table, name, answers), sx.Text(category)]
        return sx.Call("case", tuple(parts))


def spelling(answer: str) -> str:
    """An answer without its case, its marks, and the words that forms add to a category's name."""
    words = " ".join(re.findall(r"[^\W_]+", folded(answer)))
    words = _NOT_HISPANIC.sub("", words).strip() or words
    return " ".join(word for word in words.split() if word != "or")


def speaks_of_hispanics(answer: str) -> bool:
    """Whether an answer says in words that the person is Hispanic or Latino, or is not."""
    return bool(_HISPANIC.search(folded(answer).replace("_", " ").replace("nonhispanic", "non hispanic")))


def is_usual_elsewhere(attribute: str, answer: str) -> bool:
    """Whether an answer is a category of other forms."""
    return spelling(answer) in _USUAL_ELSEWHERE[attribute].split(", ")


def category_of(attribute: str, answer: str) -> str | None:
    """The law's category that an answer spells, if any."""
    if attribute == "hispanic" and speaks_of_hispanics(answer):
        yes, no = CATEGORIES[attribute]
        words = " ".join(re.findall(r"[^\W_]+", folded(answer)))
        if _DENIAL.fullmatch(words):
            return no
        return None if {"no", "not", "non"} & set(words.split()) else yes
    for category, others in CATEGORIES[attribute].items():
        if spelling(answer) in (spelling(category), *filter(None, others.split(", "))):
            return category
    return None


def sort_answers(
    attribute: str, answers: Sequence[str], unknown: Sequence[str], moved: Mapping[str, str]
) -> Sorting:
    """`unknown` are further answers that decline, and `moved` gives others a category. Both are folded."""
    by_category: dict[str, list[str]] = {}
    declined = []
    unrecognised = []
    for answer in answers:
        key = folded(answer)
        if key in unknown or (key not in moved and _NO_ANSWER.fullmatch(spelling(answer))):
            declined.append(answer)
            continue
        category = category_of(attribute, moved.get(key, answer))
        if category is None and key not in moved:
            unrecognised.append(answer)
        by_category.setdefault(category or moved.get(key, key), []).append(answer)
    # An answer that stands alone keeps its spelling, and several share the law's name.
    categories = {
        (own[0] if _stands_alone(attribute, category, own, moved) else category): own
        for category, own in by_category.items()
    }
    known = {category: own for category, own in by_category.items() if own[0] not in unrecognised}
    return Sorting(categories, declined, unrecognised, known)


def _stands_alone(attribute: str, category: str, answers: Sequence[str], moved: Mapping[str, str]) -> bool:
    is_named_so = category in CATEGORIES[attribute] and folded(answers[0]) == folded(category)
    if is_named_so or any(folded(answer) in moved for answer in answers):
        return False
    return len(answers) == 1 or category not in CATEGORIES[attribute]
