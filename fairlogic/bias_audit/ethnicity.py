"""Finds the column that asks whether a person is Hispanic or Latino, where that is a question of its own."""

from __future__ import annotations

import shlex

from fairlogic.bias_audit.categories import HISPANIC_OR_LATINO, sort_answers, speaks_of_hispanics
from fairlogic.bias_audit.selection import column_for
from fairlogic.data import guessing
from fairlogic.data.table import Table
from fairlogic.language.diagnostics import error, listing
from fairlogic.language.printer import quoted
from fairlogic.language.schema import words_of

_HISPANIC_WORDS = {"hispanic", "hispano", "hisp", "latino", "latina", "latine", "latinx", "spanish"}
# With any other word, as in `Hispanic Serving Institution`, a name may be about something else.
_QUESTION_WORDS = {
    *_HISPANIC_WORDS,
    *("is", "are", "do", "you", "identify", "as", "of", "or", "a", "o", "x", "h", "l", "y", "n", "yn"),
    *("yes", "no", "non", "not", "origin", "ethnicity", "ethnic", "heritage", "descent", "group"),
    *(
        "applicant",
        "candidate",
        "employee",
        "eeo",
        "eeoc",
        "self",
        "id",
        "flag",
        "indicator",
        "status",
        "code",
    ),
}
_MOST_ANSWERS = 50


def race_and_ethnicity(table: Table, race: str | None, hispanic: str | None) -> tuple[str, str | None]:
    """The column of race, and that of ethnicity if there is one. Either is guessed unless it is given."""
    races = guessing.attribute_columns(table, guessing.RACE)
    if hispanic:
        plain = [column_for("hispanic", hispanic, [], table)]
    else:
        plain = [name for name in table.names if _plainly_asks(table, name, races)]
    race = column_for("race", race, [name for name in races if name not in plain] or races, table)
    plain = [name for name in plain if name != race]
    possible = plain or [name for name in table.names if name != race and _may_ask(table, name, race, races)]
    if hispanic or len(plain) == 1 or not possible:
        return race, next(iter(plain), None)
    message = f"it is unclear whether {listing(map(quoted, possible))} says who is Hispanic or Latino"
    hint = (
        f"if so, pass   --hispanic {shlex.quote(possible[0])}   "
        f"and if only {quoted(race)} says it,   --hispanic {shlex.quote(race)}"
    )
    raise error(message, table.source.file, hint)


def _plainly_asks(table: Table, name: str, races: list[str]) -> bool:
    words = words_of(name)
    answers = guessing.values_of(table, name)
    if len(answers) > _MOST_ANSWERS or len(_races_in(table, name) - {HISPANIC_OR_LATINO}) > 1:
        return False
    has_word = (
        bool(words & (_HISPANIC_WORDS - {"spanish"})) or {"spanish", "origin"} <= words or words == {"h", "l"}
    )
    is_beside_race = "race" not in words and name in races and any("race" in words_of(own) for own in races)
    is_named = words <= _QUESTION_WORDS and (has_word or is_beside_race)
    is_worded = any(speaks_of_hispanics(own) and words_of(own) <= _QUESTION_WORDS for own in answers)
    sorting = sort_answers("hispanic", answers, (), {})
    return is_named or (is_worded and (name in races or not sorting.unrecognised))


def _may_ask(table: Table, name: str, race: str, races: list[str]) -> bool:
    """Whether a column is named for Hispanics, or lists them among its races where that of race does not."""
    if name in guessing.attribute_columns(table, sorted(_HISPANIC_WORDS - {"spanish"})):
        return len(guessing.values_of(table, name)) <= _MOST_ANSWERS
    lists_them = name in races and HISPANIC_OR_LATINO in _races_in(table, name)
    return lists_them and HISPANIC_OR_LATINO not in _races_in(table, race)


def _races_in(table: Table, name: str) -> set[str]:
    return set(sort_answers("race", guessing.values_of(table, name)[:_MOST_ANSWERS], (), {}).known)
