"""The questions on sex, race and ethnicity in an export, read as the attributes of Local Law 144."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from fairlogic.bias_audit.categories import (
    CATEGORIES,
    HISPANIC_OR_LATINO,
    Sorting,
    category_of,
    is_usual_elsewhere,
    sort_answers,
    speaks_of_hispanics,
)
from fairlogic.bias_audit.ethnicity import race_and_ethnicity
from fairlogic.bias_audit.selection import column_for
from fairlogic.certificate.pages.bias_audit import HISPANIC
from fairlogic.data import guessing
from fairlogic.data.rows import Rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, error, folded, listing, refusal
from fairlogic.language.printer import quoted
from fairlogic.language.schema import words_of

# An answer that fewer people gave may be somebody's own words.
_FEWEST_FOR_A_CATEGORY = 3
_NEGATIONS = {"no", "non", "not"}


class Questions:
    """The definitions of `sex` and `race`, with the doubts and notes about their answers.

    A column that is None is guessed. `unknown` are answers that decline, and `moves` are ANSWER=CATEGORY.
    An answer may be written COLUMN=ANSWER, and is then that column's alone.
    """

    def __init__(
        self,
        rows: Rows,
        sex: str | None,
        race: str | None,
        hispanic: str | None,
        unknown: Sequence[str],
        moves: Sequence[str],
    ) -> None:
        self._rows = rows
        self._table = table = rows.table
        self._unknown = list(map(folded, unknown))
        self._moves = list(map(_answer_and_category, moves))
        self._seen: list[str] = []
        self.definitions: list[st.Let] = []
        self.diagnostics: list[Diagnostic] = []
        sex = column_for("sex", sex, guessing.attribute_columns(table, guessing.SEX), table)
        race, hispanic = race_and_ethnicity(table, race, hispanic)
        self._columns = {"sex": sex, "race": race} | ({"hispanic": hispanic} if hispanic else {})
        # Each row's sex, and its answer on race.
        self.attributes = [
            self._category("sex", sex),
            self._category("race", race, has_ethnicity=bool(hispanic)),
        ]
        of_race = self._with_ethnicity(self.attributes[1], hispanic) if hispanic else self.attributes[1]
        self.definitions += [st.Let("sex", (), self.attributes[0]), st.Let("race", (), of_race)]
        for answer in (*self._unknown, *(answer for answer, _ in self._moves)):
            if not any(self._answer_in(name, answer) for name in self._columns.values()):
                hint = f"the answers are {listing(map(quoted, self._seen), 30)}"
                message = f"nobody gave the answer {quoted(answer)}"
                self.diagnostics.append(
                    diagnose(Code.UNUSED_FLAG, message, table.source.file, hint, answer=answer)
                )

    def _with_ethnicity(self, race: sx.Expr, name: str) -> sx.Expr:
        """As in the EEO-1 report, a person who is Hispanic or Latino is in no category of race."""
        table = self._table
        answers = guessing.values_of(table, name)
        sorting = self._sorted("hispanic", name)
        # Under `Non-Hispanic`, a plain yes could mean either.
        is_negated = bool(words_of(name) & _NEGATIONS)
        unsure = [
            own
            for own in answers
            if is_negated and not speaks_of_hispanics(own) and folded(own) not in self._moved("hispanic")
        ]
        unsure = [own for own in unsure if own not in sorting.declined]
        moved_elsewhere = set(sorting.known) - set(CATEGORIES["hispanic"])
        if unclear := [
            *sorting.unrecognised,
            *unsure,
            *(own for other in moved_elsewhere for own in sorting.known[other]),
        ]:
            message = (
                f"it is unclear whether {listing(map(quoted, unclear), 30)} "
                f"in {quoted(name)} means Hispanic or Latino"
            )
            yes, no = (shlex.quote(f"{unclear[0]}={meaning}") for meaning in ("Hispanic", "Not Hispanic"))
            hint = (
                f"pass   --category {yes}   or   --category {no}   or   --unknown {shlex.quote(unclear[0])}"
            )
            self.diagnostics.append(
                refusal(Code.UNLISTED_CATEGORY, message, table.source.file, hint, column=name)
            )
        if HISPANIC_OR_LATINO not in sorting.known:
            return race
        test = guessing.is_among(table, name, sorting.known[HISPANIC_OR_LATINO])
        self.definitions.append(st.Let(HISPANIC, (), sx.Call("default", (test, sx.Boolean(False)))))
        if self._table.evaluate(race).is_null().all():
            return sx.Call("case", (sx.Name(HISPANIC), sx.Text(HISPANIC_OR_LATINO)))
        return sx.Call("case", (sx.Name(HISPANIC), sx.Text(HISPANIC_OR_LATINO), race))

    def _sorted(self, attribute: str, name: str) -> Sorting:
        answers = guessing.values_of(self._table, name)
        self._seen += [*answers, *self._table.reading(name).markers]
        unknown = list(filter(None, (self._answer_in(name, answer) for answer in self._unknown)))
        return sort_answers(attribute, answers, unknown, self._moved(attribute))

    def _answer_in(self, name: str, written: str) -> str | None:
        """The answer that a flag names, if somebody gave it in this column."""
        answers = set(
            map(folded, [*guessing.values_of(self._table, name), *self._table.reading(name).markers])
        )
        return next(
            (own for own in (written, written.removeprefix(f"{folded(name)}=")) if own in answers), None
        )

    def _moved(self, attribute: str) -> dict[str, str]:
        """The category of each answer that a flag moves. If two columns have it, the category tells which."""
        moved = {}
        for written, category in self._moves:
            holding = [own for own, name in self._columns.items() if self._answer_in(name, written)]
            fitting = [own for own in holding if category_of(own, category)][-1:]
            meant = fitting or [own for own in holding if own != "hispanic"] or holding
            if len(meant) > 1:
                flag = shlex.quote(f"{self._columns[meant[0]]}={written}={category}")
                message = f"{quoted(written)} is an answer on both sex and race"
                raise error(message, self._table.source.file, f"name its column, as in   --category {flag}")
            if meant == [attribute]:
                moved[self._answer_in(self._columns[attribute], written) or written] = category
        return moved

    def _category(self, attribute: str, name: str, has_ethnicity: bool = False) -> sx.Expr:
        table = self._table
        sorting = self._sorted(attribute, name)
        if not sorting.categories and not has_ethnicity:
            message = f"nobody has a known {attribute} in {quoted(name)}, so its tables are empty"
            hint = f"name another column with --{attribute}"
            self.diagnostics.append(
                diagnose(Code.NO_KNOWN_CATEGORY, message, table.source.file, hint, column=name)
            )
        if sorting.unrecognised:
            self.diagnostics.append(self._unrecognised(attribute, name, sorting))
        return sorting.definition(table, name, in_laws_words=has_ethnicity)

    def _unrecognised(self, attribute: str, name: str, sorting: Sorting) -> Diagnostic:
        """The doubt about answers that the law does not know, or the note if they are plainly categories."""
        table = self._table
        cells = table.columns([name]).to_series().cast(str)
        answers = sorting.unrecognised
        people = {
            answer: self._rows.people() @ (cells == answer).fill_null(False).to_numpy() for answer in answers
        }
        unusual = [answer for answer in answers if not is_usual_elsewhere(attribute, answer)]
        # Beside the law's categories, such an answer may be one of them, or may decline.
        unclear = [own for own in unusual if sorting.known or people[own] < _FEWEST_FOR_A_CATEGORY]
        message = f"the law has no category {listing(map(quoted, unclear or answers), 30)} for {quoted(name)}"
        example = (unclear or answers)[0]
        hint = (
            f"if it gives no {attribute}, pass   --unknown {shlex.quote(example)}   and if it is another "
            f"name for a category, pass   --category {shlex.quote(f'{example}=NAME')}   "
            f"with one of {', '.join(CATEGORIES[attribute])}"
        )
        place = table.source.file
        if unclear:
            return refusal(
                Code.UNLISTED_CATEGORY, message, place, f"{hint}, or a name to publish", column=name
            )
        message += ", so each is shown as a category of its own"
        return diagnose(Code.OWN_CATEGORY, message, place, hint, column=name)


def _answer_and_category(flag: str) -> tuple[str, str]:
    answer, _, category = flag.rpartition("=")
    if not answer.strip() or not category.strip():
        raise error(
            f"--category {flag} is not ANSWER=CATEGORY", hint='write, say,   --category "Latin=Hispanic"'
        )
    return folded(answer), category.strip()
