"""Guesses what a table's columns are, from their names and values.

A decision that is the wrong way round turns every verdict over. So a column is taken only if every word of
its name and every one of its values is listed here; `not_hired` and `hired_missing` are left to the user.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from fairlogic.data.table import Table
from fairlogic.data.texts import possible_markers
from fairlogic.language import syntax as sx
from fairlogic.language.binder import SPECIAL
from fairlogic.language.diagnostics import InputError, folded
from fairlogic.language.program import FILL_IN
from fairlogic.language.schema import Kind, words_of


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


SEX = ("sex", "gender")
RACE = ("race", "ethnicity", "ethnic")
SENSITIVE = (
    *SEX,
    "female",
    "male",
    *RACE,
    "age",
    "religion",
    "disability",
    "disabled",
    "nationality",
    "nacionality",
    "marital",
    "veteran",
    "orientation",
)
# With one of these, a name speaks of how an attribute was recorded, or of something other than the person.
_NOT_OF_THE_PERSON = _vocabulary(
    "source src method basis imputed imputation inferred observed verified verification missing "
    "unknown known disclosed declined provided collected reason note notes comment comments date updated "
    "changed confidence prob probability pct percent percentage share ratio rate gap count total avg average "
    "mean median offender offense offence account loan vehicle car building property house business firm "
    "company tract file limit requirement"
)
# A column with more values than this is no decision and no label.
MOST_OUTCOMES = 10

# Words that say which way they point, in a name or as a value. A decision is made about a person, and a
# truth is how the person turned out.
_GOOD_DECISIONS = _vocabulary(
    "accept accepted admit admitted approval approve approved granted hire hired offer offered promoted "
    "selected shortlisted"
)
_BAD_DECISIONS = _vocabulary("decline declined denial denied deny refused reject rejected rejection")
_GOOD_TRUTHS = _vocabulary("graduate graduated pass passed qualified repaid")
_BAD_TRUTHS = _vocabulary("default defaulted dropout fail failed fraud recid recidivism reoffended")

# Words that name a decision or a truth, but leave it to the values to say which way it points.
_NEUTRAL_DECISIONS = _vocabulary("decision predicted prediction")
_NEUTRAL_TRUTHS = _vocabulary("actual class credit income label outcome result risk status target truth y")

# Words that change nothing in a name, as in `was_hired`, `Loan approved` and `Selected (Y/N)`.
_FILLERS = _vocabulary(
    "applicant application candidate final flag for got has hiring interview is job loan n was"
)

_GOOD_VALUES = _GOOD_DECISIONS | _GOOD_TRUTHS | _vocabulary("good favorable favourable >50k")
_BAD_VALUES = (
    _BAD_DECISIONS
    | _BAD_TRUTHS
    | _vocabulary("bad unfavorable unfavourable <=50k")
    | {f"{negation} {word}" for negation in ("no", "not") for word in _GOOD_VALUES}
)
_YES = _vocabulary("yes y true t 1")
_NO = _vocabulary("no n false f 0")
_TICKS = _vocabulary("x \u2713 \u2714")

_ADVERSE = _BAD_DECISIONS | _BAD_TRUTHS
_DECISION_WORDS = _GOOD_DECISIONS | _BAD_DECISIONS | _NEUTRAL_DECISIONS
_TRUTH_WORDS = _GOOD_TRUTHS | _BAD_TRUTHS | _NEUTRAL_TRUTHS
_NEGATIONS = _vocabulary(
    "bad missing never no non not out disqualified dropped eliminated excluded ineligible knockout "
    "terminated unqualified unselected unsuccessful withdrawn withdrew"
)

Role = Literal["decision", "truth"]


def named(table: Table, words: Iterable[str]) -> list[str]:
    """The columns with one of these words in their name: in the words' order, the shortest first."""
    words_by_name = {name: words_of(name) for name in sorted(table.names, key=len)}
    matches = (name for word in words for name in words_by_name if word in words_by_name[name])
    return list(dict.fromkeys(matches))


def attribute_columns(table: Table, words: Iterable[str]) -> list[str]:
    """Those of the `named` columns that hold a person's attribute, which `race_source` does not."""
    return [name for name in named(table, words) if not words_of(name) & _NOT_OF_THE_PERSON]


def values_of(table: Table, name: str) -> list[str]:
    """A column's values as text, the commonest first. A column that cannot be read as text has none."""
    try:
        return [value for value in table.values(name) if value.strip()]
    except InputError:
        return []


def decision_columns(table: Table) -> list[str]:
    """The columns that record a decision, whether or not it is clear which value is favourable."""
    # The language itself takes a column of this name for the decision.
    if "decision" in table.names:
        return ["decision"]
    return [name for name in table.names if role_of(table, name) == "decision"]


def truth_columns(table: Table) -> list[str]:
    """The columns that record how people turned out, whether or not it is clear which value is good."""
    return [name for name in table.names if role_of(table, name) == "truth"]


def hints_at_decision(name: str) -> bool:
    """Whether some word of `name` speaks of a decision. That is a reason to ask, but not to guess."""
    return bool(words_of(name) & _DECISION_WORDS)


def hints_at_outcome(name: str) -> bool:
    """Whether some word of `name` speaks of a decision or of a truth."""
    return bool(words_of(name) & (_DECISION_WORDS | _TRUTH_WORDS))


def is_good_decision(text: str) -> bool:
    """Whether some word of a name or a value speaks of a favourable decision, and none denies it."""
    return bool(words_of(text) & _GOOD_DECISIONS) and not words_of(text) & _NEGATIONS


def is_bad_outcome(name: str) -> bool:
    """Whether some word of `name` speaks of an outcome that nobody wants."""
    return bool(words_of(name) & _ADVERSE)


def favourable(table: Table, name: str, role: Role, *, is_chosen: bool = False) -> sx.Expr | None:
    """A test for the column's favourable value, or None if nothing shows which value that is.

    `is_chosen` means that the user gave this column as the one that says who was selected.
    """
    words = words_of(name)
    if words & (_ADVERSE | _NEGATIONS):
        return None
    # The policy that is written will ask about these.
    markers = possible_markers(values_of(table, name))
    values = [value for value in values_of(table, name) if value not in markers]
    # A blank among decisions means no. Among truths it may as well mean that nobody knows yet.
    is_mark = role == "decision" and _is_mark_or_blank(table, name)
    good_spellings = _GOOD_VALUES
    bad_spellings = _BAD_VALUES | _NO
    # Yes is good in `hired`. In `target` or `prediction` it may as well stand for a default.
    if is_chosen or words & (_GOOD_DECISIONS | _GOOD_TRUTHS) or folded(name) == "decision":
        good_spellings |= _YES
        if is_mark:
            good_spellings |= _TICKS
    good = [value for value in values if _spelling(value) in good_spellings]
    bad = [value for value in values if _spelling(value) in bad_spellings]
    if not good or len(good) + len(bad) < len(values):
        return None
    if role == "decision" and not bad and table.column(name).has_nulls():
        return _false_if_blank(is_among(table, name, good))
    # A column that never varies would pass any policy.
    if not bad and not is_chosen:
        return None
    return is_among(table, name, good)


def spellings_of(table: Table, name: str, value: str) -> list[str]:
    """The column's values that are `value`, whatever their case and spacing."""
    return [own for own in values_of(table, name) if _spelling(own) == _spelling(value)]


def selects(table: Table, name: str, values: Sequence[str]) -> sx.Expr:
    """The decision that a column holds one of `values`. If it holds only those and blanks, a blank is no."""
    test = is_among(table, name, values)
    if set(values_of(table, name)) <= set(values) and table.column(name).has_nulls():
        return _false_if_blank(test)
    return test


def blank_means(table: Table, name: str, value: str) -> bool:
    """Whether `value` says no, and the column holds one mark that does not, or else a blank."""
    marks = set(map(_spelling, values_of(table, name)))
    return _spelling(value) in _NO and _is_mark_or_blank(table, name) and not marks & _NO


def either(tests: Sequence[sx.Expr]) -> sx.Expr:
    """The test that one of these holds."""
    return tests[0] if len(tests) == 1 else sx.Or(tuple(tests))


def column(name: str) -> sx.Column:
    """The column `name`, in backticks if the bare name means something else."""
    return sx.Column(name, backticks=name in (*SPECIAL, FILL_IN))


def _spelling(value: str) -> str:
    """A value as the lists above spell it."""
    return re.sub(r"[_-](?=\D)", " ", folded(value)).removesuffix(".0").removesuffix(".")


def role_of(table: Table, name: str) -> Role | None:
    """What a column records, if every word of its name is understood."""
    words = words_of(name) - _FILLERS
    if not words or not words <= _DECISION_WORDS | _TRUTH_WORDS:
        return None
    values = values_of(table, name)
    if not 1 <= len(values) <= MOST_OUTCOMES:
        return None
    spellings = set(map(_spelling, values))
    if words & _DECISION_WORDS or spellings & (_GOOD_DECISIONS | _BAD_DECISIONS):
        return "decision"
    return "truth"


def _is_mark_or_blank(table: Table, name: str) -> bool:
    spellings = set(map(_spelling, values_of(table, name)))
    return len(spellings) == 1 and table.column(name).has_nulls()


def _false_if_blank(test: sx.Expr) -> sx.Expr:
    return sx.Call("default", (test, sx.Boolean(False)))


def is_among(table: Table, name: str, values: Sequence[str]) -> sx.Expr:
    """The test that a column holds one of these values."""
    if len(values) == 1 or table.kind(name) is not Kind.TEXT:
        return either([_equals(table, name, value) for value in values])
    return sx.InSet(column(name), tuple(map(sx.Text, values)))


def _equals(table: Table, name: str, value: str) -> sx.Expr:
    """The test that a column holds the value with this text, whatever the column's kind."""
    kind = table.kind(name)
    if kind is Kind.FORMULA and folded(value) == "true":
        return column(name)
    if kind is Kind.FORMULA and folded(value) == "false":
        return sx.Not(column(name))
    if kind is Kind.NUMBER and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]{1,2})?", value):
        return sx.compare(column(name), "==", sx.number(float(value)))
    return sx.compare(column(name), "==", sx.Text(value))
