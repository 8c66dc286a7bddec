"""Which rows hold totals, subtotals or averages. Their shape and their arithmetic must both say so.

Subtotals cover every row once, so in any order a layer of them adds up to the people's sum P, as a grand
total does. With k such layers, the whole column adds up to (k + 1) P. So P is found by trying each k.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from fairlogic.data.formats.layout import Profile, is_number
from fairlogic.language.diagnostics import folded

_WORDS = (
    r"(?:sub|grand|sous|sotto)?-?tota(?:l|ls|le|les|li|al|ux|is)|sum|sums|summa|somme|somma|soma|suma|\w*summe"
    r"|\w*gesamt|\w*ergebnis|razem|ogółem|celkem|spolu|összesen|ukupno|yhteensä|totalt|i alt|toplam|jumlah"
    r"|итого|всего|разом|σύνολο|المجموع|الإجمالي|कुल|tổng"
    r"|average|mean|median|mittelwert|durchschnitt|moyenne|promedio"
)
# Words only add to the other signs. Python and polars both read this.
TOTAL_WORD = (
    rf"(?i)^\W*(?:{_WORDS})(?:\W|$)|\W(?:{_WORDS})\W*$|^(?:all|overall)$"
    r"|[合小总總総][计計]|합계|소계|총계|平均"
)
_TOTAL_WORD = re.compile(TOTAL_WORD)
_MOST_LAYERS = 4
# A column of numbers with no more values than this holds codes, such as 0 and 1.
_MOST_CODES = 12
# A sum of this many terms, or with this many digits, is not met by chance.
_MANY_TERMS = 8
_MANY_DIGITS = 4


def magnitude(cell: str) -> float:
    """Roughly how large the number in a cell is, whatever its decimal mark. 0 for any other cell."""
    try:
        size = abs(float(cell))
        return size if math.isfinite(size) else 0
    except ValueError:
        if not is_number(cell):
            return 0
        return float(re.sub(r"\D", "", re.sub(r"[.,]\d\d?\D*$", "", cell))[:30] or 0)


@dataclass(frozen=True)
class Row:
    """One row, and how it differs from the others."""

    cells: tuple[str, ...]
    # A letter for each cell: _ is blank, n a number, w a word such as "Total", and t other text.
    shape: str
    # Its texts that are no ordinary value of their column, folded.
    labels: frozenset[str]
    # How many of its cells are blank where most rows' are filled.
    blanks: int
    # The letters of the cells that are foreign to a column of numbers or categories. A w there is no surname.
    foreign: str
    # How many of its cells are unlike the others', in any way.
    oddities: int
    # Whether it has an ordinary value of some category, such as a sex or a decision.
    is_personal: bool

    @staticmethod
    def of(cells: Sequence[str], profiles: Sequence[Profile]) -> Row:
        """A row among others whose columns have these profiles."""
        shape = "".join(map(_letter, cells))
        labels = set()
        blanks = 0
        foreign = ""
        has_category = False
        codes = []
        for cell, letter, profile in zip(cells, shape, profiles, strict=True):
            uses = profile.uses(cell)
            if letter == "_":
                blanks += profile.filled > profile.height / 2
            elif cell.isdecimal() and profile.is_category and uses == 1 and not profile.is_numeric:
                foreign += letter
            elif letter == "n":
                if profile.is_category and 1 < len(profile.counts) <= _MOST_CODES:
                    codes.append(uses > 1)
            elif profile.is_numeric or letter == "w" or uses < 2:
                labels.add(folded(cell))
                if profile.is_numeric or profile.is_category:
                    foreign += letter
            elif uses < profile.filled:
                has_category = True
        # A sum may happen to equal a code, so all the codes must be ordinary.
        is_personal = has_category or (bool(codes) and all(codes) and "w" not in foreign)
        oddities = blanks + len(foreign) + (not all(codes))
        return Row(tuple(cells), shape, frozenset(labels), blanks, foreign, oddities, is_personal)

    @property
    def is_worded(self) -> bool:
        """Whether it has a word such as "Total"."""
        return "w" in self.shape


def _letter(cell: str) -> str:
    if not cell:
        return "_"
    if is_number(cell):
        return "n"
    return "w" if _TOTAL_WORD.search(cell) else "t"


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of one shape, or equal to one `row`. Each column of numbers is read with either decimal mark."""

    key: str
    shape: str
    row: Row | None
    rows: int
    # For each reading: the sum, how many numbers there are, how many are not 0, and the largest.
    sums: Sequence[float]
    counts: Sequence[int]
    terms: Sequence[int]
    most: Sequence[float]


class Totals:
    """The `batches` of a table that sum up its other rows."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._rest = list(batches)
        self._readings = range(len(batches[0].sums)) if batches else range(0)
        self._unclear: list[Row] = []
        self.batches: list[Batch] = []
        self._take_summaries()
        for reading in self._readings:
            for layers in range(1, _MOST_LAYERS + 1):
                self._take_layers(reading, layers)
        self._take_summaries()
        self._take_labelled()

    def unclear_row(self) -> Row | None:
        """A row that has some signs of totals, but too few to leave it out."""
        for batch in self._rest:
            row = batch.row
            if row is None:
                continue
            if row in self._unclear:
                return row
            if not row.is_personal and row.oddities > 1 and ("n" in row.foreign or self._is_near_sum(batch)):
                return row
            is_labelled = row.is_worded and row.oddities > 0
            if is_labelled and (self._stands_out(batch) if row.is_personal else self._is_alone(batch)):
                return row
        return None

    def _take(self, batches: Sequence[Batch]) -> None:
        self.batches += batches
        self._rest = [batch for batch in self._rest if batch not in batches]

    def _take_summaries(self) -> None:
        """Take each odd row that has the sum, the mean or the number of all the ordinary ones."""
        odd = {
            batch: row
            for batch in self._rest
            if (row := batch.row)
            and batch.rows == 1
            and not row.is_personal
            and (row.oddities or row.is_worded)
        }
        sparse = {row.shape for row in odd.values() if row.blanks > 1}
        people = [batch for batch in self._rest if batch not in odd and batch.shape not in sparse]
        for batch, row in odd.items():
            is_sum = any(self._adds_up([batch], people, reading, layers=1) for reading in self._readings)
            if is_sum or self._is_mean_or_count(batch, row, people):
                self._take([batch])

    def _is_mean_or_count(self, batch: Batch, row: Row, people: Sequence[Batch]) -> bool:
        height = sum(other.rows for other in people)
        has_count = height > 2 and any(magnitude(cell) == height for cell in row.cells)
        # An id or an age may be that number too, but not in a column of words.
        if has_count and row.oddities > 1 and (row.is_worded or "n" in row.foreign):
            return True
        means = {}
        for reading in self._readings:
            amount = batch.sums[reading]
            count = sum(other.counts[reading] for other in people)
            if not amount or count < 2:
                continue
            mean = sum(other.sums[reading] for other in people) / count
            places = len(repr(amount).partition(".")[2].rstrip("0"))
            if amount == mean or (places > 0 and abs(amount - mean) <= 0.5001 * 10.0**-places):
                means[reading // 2] = amount
        # A whole number is often somebody's, and the mean of the others too.
        fractions = [amount for amount in means.values() if amount % 1]
        is_exact = any(len(means) > 1 or _digits(amount) >= _MANY_DIGITS for amount in fractions)
        return (is_exact and row.oddities > 1) or (bool(means) and row.is_worded and row.oddities > 0)

    def _take_layers(self, reading: int, layers: int) -> None:
        """Take the batches that are this many layers of totals, if there are such."""
        people_sum = sum(batch.sums[reading] for batch in self._rest) / (layers + 1)
        if not people_sum or not math.isfinite(people_sum):
            return
        chosen: list[Batch] = []
        by_shape = sorted((batch for batch in self._rest if batch.shape), key=lambda batch: batch.shape)
        for shape, group in groupby(by_shape, key=lambda batch: batch.shape):
            batches = list(group)
            total = sum(batch.sums[reading] for batch in batches)
            own_layers = round(total / people_sum)
            is_odd = "w" in shape or any(batch.row and batch.row.blanks for batch in batches)
            is_layers = own_layers > 0 and _is_close(total, own_layers * people_sum)
            if is_odd and is_layers and sum(batch.rows for batch in batches) > 1:
                chosen += batches
                continue
            chosen += [
                batch
                for batch in batches
                if (row := batch.row)
                and ("w" in row.foreign or not row.is_personal)
                and _is_close(batch.sums[reading], batch.rows * people_sum)
            ]
        people = [batch for batch in self._rest if batch not in chosen]
        if chosen and self._adds_up(chosen, people, reading, layers):
            self._take(chosen)

    def _adds_up(self, totals: Sequence[Batch], people: Sequence[Batch], reading: int, layers: int) -> bool:
        """Whether the `totals` are that many layers over the `people`, beyond chance."""

        def is_matched(own: int) -> bool:
            people_sum = sum(batch.sums[own] for batch in people)
            return people_sum != 0 and _is_close(
                sum(batch.sums[own] for batch in totals), layers * people_sum
            )

        terms = sum(batch.terms[reading] for batch in people)
        if terms < 2 or not is_matched(reading):
            return False
        is_largest = max(batch.most[reading] for batch in totals) > max(own.most[reading] for own in people)
        is_few = 2 * sum(batch.rows for batch in totals) <= layers * sum(batch.rows for batch in people)
        if not (is_largest and is_few):
            return False
        if all("w" in batch.shape for batch in totals):
            return True
        rows = [batch.row for batch in totals if batch.row]
        is_long = _digits(sum(batch.sums[reading] for batch in people)) >= _MANY_DIGITS
        columns = len({own // 2 for own in self._readings if is_matched(own)})
        if any(row.is_personal for row in rows):
            # People with a blank may add up to the others' round number.
            return is_long or layers > 1 or columns > 1
        oddities = max((row.oddities for row in rows), default=0)
        if not any(row.labels for row in rows):
            # Blanks alone may be those of unknown people in a table of counts.
            oddities = min(oddities, 1)
        signs = oddities + is_long + (terms >= _MANY_TERMS) + (columns > 1) + (layers > 1)
        if terms > 2 and signs > 1 and (oddities or columns > 1):
            return True
        if terms > 3 and (oddities or is_long):
            self._unclear += rows
        return False

    def _take_labelled(self) -> None:
        """Take the rows that say "Total" where nobody's cell would, and have nothing of a person."""
        for batch in list(self._rest):
            row = batch.row
            if batch not in self._rest or not row or not row.is_worded or row.is_personal:
                continue
            has_gaps = row.blanks > 0 or "n" in row.foreign
            is_bare = has_gaps and ("w" in row.foreign or "n" not in row.shape)
            if (is_bare or row.shape.count("w") == len(row.shape) > 1) and self._is_alone(batch):
                # Other rows of its shape are its like, unless they have other text.
                is_plain = "t" not in row.shape
                self._take(
                    [own for own in self._rest if own is batch or (is_plain and own.shape == row.shape)]
                )

    def _is_alone(self, batch: Batch) -> bool:
        """Whether no full row has such a word in that column, as it would if the word were a value."""
        column = batch.shape.index("w")
        alike = [own for own in self._rest if own.shape[column : column + 1] == "w"]
        if "_" in batch.shape:
            return all("_" in own.shape for own in alike)
        return sum(own.rows for own in alike) == 1

    def _is_near_sum(self, batch: Batch) -> bool:
        """Whether it has about the sum of many others, as a total has once some rows were edited."""
        people = [own for own in self._rest if own is not batch]
        return any(
            sum(own.terms[reading] for own in people) >= _MANY_TERMS
            and 0.5 < batch.sums[reading] / (sum(own.sums[reading] for own in people) or math.inf) < 2
            and batch.most[reading] > 3 * max(own.most[reading] for own in people)
            for reading in self._readings
        )

    def _stands_out(self, batch: Batch) -> bool:
        """Whether it has a blank, and a number above all those of the rows with no such word."""
        people = [own for own in self._rest if "w" not in own.shape]
        return "_" in batch.shape and any(
            batch.most[reading] > 1.5 * max((own.most[reading] for own in people), default=0) > 0
            for reading in self._readings
        )


def _is_close(total: float, expected: float) -> bool:
    """Large sums may differ by the rounding of their terms."""
    return math.isclose(total, expected, rel_tol=1e-5 if abs(expected) >= 1000 else 1e-9)


def _digits(number: float) -> int:
    """How many significant digits a number has."""
    return len(f"{number:.9e}".partition("e")[0].replace(".", "").strip("-0"))
