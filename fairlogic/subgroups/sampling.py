"""TestSGD's samples: real rows with one attribute moved a step, and texts with their terms swapped."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, Range, Values
from fairlogic.data.word_names import WORD_NAMES

REAL_STEP = 0.01
# What stands around a word that is part of an address, such as greg@example.org. NUL marks the word.
_IN_ADDRESS = re.compile(r"(?:[@/]|\w[.-])\x00|\x00(?:@|[./-]\w)")


def perturbed(
    seeds: pl.DataFrame, movable: Sequence[str], domain: Domain, rng: np.random.Generator
) -> pl.DataFrame:
    """The rows, each with one `movable` column moved up or down, unless that leaves the domain."""
    chosen = rng.integers(max(1, len(movable)), size=seeds.height)
    columns = seeds.to_dict()
    for position, name in enumerate(movable):
        moved = _moved(columns[name], domain.columns[name], rng)
        is_moved = pl.Series(chosen == position) & moved.is_not_null()
        columns[name] = moved.zip_with(is_moved, columns[name].cast(moved.dtype))
    is_allowed = pl.Series(domain.allows(pl.DataFrame(columns)))
    return pl.DataFrame(
        {
            name: column.zip_with(is_allowed, seeds.get_column(name).cast(column.dtype))
            for name, column in columns.items()
        }
    )


def _moved(column: pl.Series, extent: Range | Values, rng: np.random.Generator) -> pl.Series:
    """Each value moved a step, or null where it cannot move. A category moves to any other."""
    if isinstance(extent, Values):
        count = len(extent.values)
        places = column.replace_strict(extent.values, range(count), default=None, return_dtype=pl.Int64)
        shifts = pl.Series(rng.integers(1, max(2, count), len(column)))
        return extent.values.gather((places + shifts) % count)
    steps = rng.choice([-1, 1], len(column))
    moved = (
        column + pl.Series(steps) if extent.integers else (column + pl.Series(steps * REAL_STEP)).round(12)
    )
    return moved.scatter((~moved.is_between(extent.low, extent.high)).arg_true(), None)


def placeholder(kind: str) -> str:
    """What stands in a text where a term of this kind is to go."""
    return f"{{{kind}}}"


class Swapper:
    """Puts one term in place of all of its kind, keeping their capitals, and in place of its placeholder."""

    def __init__(self, kinds: Mapping[str, Sequence[str]]) -> None:
        listed = [(kind, term) for kind, terms in kinds.items() for term in (*terms, placeholder(kind))]
        self._kind_of = {_plain(term): kind for kind, term in listed}
        self._word_names = WORD_NAMES & {_plain(term) for _, term in listed if not term.islower()}
        # The longest first, so that "african american" is one term.
        phrases = (
            r"\s+".join(map(re.escape, term.split())) for term in sorted(self._kind_of, key=len, reverse=True)
        )
        choices = "|".join(phrases).replace("'", "['\u2019]")
        self._pattern = re.compile(rf"(?<!\w)({choices})(?!\w)", re.IGNORECASE)
        self._pieces: dict[str, list[str]] = {}

    def swapped(self, text: str, terms: Mapping[str, str], fillers: Mapping[str, str] | None = None) -> str:
        """The text with the new `terms` of some kinds. The placeholders of other kinds take the `fillers`."""
        if text not in self._pieces:
            self._pieces[text] = self._pattern.split(text)
        pieces = list(self._pieces[text])
        # The split leaves the terms at the odd positions.
        sure = {_plain(old) for old in pieces[1::2] if old not in self._word_names}
        for position in range(1, len(pieces), 2):
            old = pieces[position]
            kind = self._kind_of.get(_plain(old), "")
            # In "Greg will mark exams", only Greg is a name.
            is_common_word = _plain(old) not in sure and kind in map(self._kind_of.get, sure)
            is_common_word &= not _IN_ADDRESS.search(
                f"{pieces[position - 1][-2:]}\0{pieces[position + 1][:2]}"
            )
            if old.startswith("{"):
                pieces[position] = terms.get(kind) or (fillers or {}).get(kind, old)
            elif kind in terms and not is_common_word:
                pieces[position] = _capitalised_like(old, terms[kind])
        return "".join(pieces)


def _plain(term: str) -> str:
    return " ".join(term.casefold().replace("\u2019", "'").split())


def _capitalised_like(old: str, new: str) -> str:
    if old.isupper():
        return new.upper()
    if old[0].isupper():
        # A term with capitals of its own, such as DeShawn, keeps them.
        return new.title() if new.islower() else new
    return new
