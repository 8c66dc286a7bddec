"""TestSGD's samples: real rows with one attribute moved a step, and texts with their terms swapped."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, Range, Values

REAL_STEP = 0.01


def perturbed(
    seeds: pl.DataFrame, movable: Sequence[str], domain: Domain, rng: np.random.Generator
) -> pl.DataFrame:
    """In each row, one of the `movable` columns moves up or down, unless that leaves the domain."""
    chosen, columns = rng.integers(max(1, len(movable)), size=seeds.height), seeds.to_dict()
    for position, name in enumerate(movable):
        moved = _moved(columns[name], domain.columns[name], rng)
        columns[name] = moved.zip_with(
            pl.Series(chosen == position) & moved.is_not_null(), columns[name].cast(moved.dtype)
        )
    is_allowed = pl.Series(domain.allows(pl.DataFrame(columns)))
    return pl.DataFrame(
        {
            name: cells.zip_with(is_allowed, seeds.get_column(name).cast(cells.dtype))
            for name, cells in columns.items()
        }
    )


def _moved(cells: pl.Series, extent: Range | Values, rng: np.random.Generator) -> pl.Series:
    """Null where the cell cannot move. A category moves to any other."""
    if isinstance(extent, Values):
        count = len(extent.values)
        places = cells.replace_strict(extent.values, range(count), default=None, return_dtype=pl.Int64)
        return extent.values.gather((places + pl.Series(rng.integers(1, max(2, count), len(cells)))) % count)
    steps = rng.choice([-1, 1], len(cells))
    moved = cells + pl.Series(steps) if extent.integers else (cells + pl.Series(steps * REAL_STEP)).round(12)
    return moved.scatter((~moved.is_between(extent.low, extent.high)).arg_true(), None)


class Swapper:
    """Puts one term in place of all of its kind, keeping their capitals."""

    def __init__(self, kinds: Mapping[str, Sequence[str]]) -> None:
        self._kind_of = {term.casefold(): kind for kind, terms in kinds.items() for term in terms}
        # The longest first, so that "african american" is one term.
        phrases = (
            r"\s+".join(map(re.escape, term.split())) for term in sorted(self._kind_of, key=len, reverse=True)
        )
        self._pattern = re.compile(rf"(?<!\w)({'|'.join(phrases)})(?!\w)", re.IGNORECASE)
        self._pieces: dict[str, list[str]] = {}

    def swapped(self, text: str, terms: Mapping[str, str]) -> str:
        """`terms` has the new term for some kinds."""
        if text not in self._pieces:
            self._pieces[text] = self._pattern.split(text)
        pieces = list(self._pieces[text])
        for position in range(1, len(pieces), 2):
            old = pieces[position]
            if new := terms.get(self._kind_of.get(" ".join(old.casefold().split()), "")):
                pieces[position] = new.upper() if old.isupper() else new.title() if old[0].isupper() else new
        return "".join(pieces)
