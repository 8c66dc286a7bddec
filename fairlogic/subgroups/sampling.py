"""TestSGD's samples: real rows with one attribute moved a step, and texts with their terms swapped."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, Range, Values
from fairlogic.data.terms import TermFinder, spelled_like

REAL_STEP = 0.01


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
    """Puts one term in place of all of its kind, typed as they were, and in place of its placeholder."""

    def __init__(self, kinds: Mapping[str, Sequence[str]]) -> None:
        finder = TermFinder({kind: (*terms, placeholder(kind)) for kind, terms in kinds.items()})
        self._mentions = cache(finder.mentions)

    def swapped(self, text: str, terms: Mapping[str, str], fillers: Mapping[str, str] | None = None) -> str:
        """The text with the new `terms` of some kinds. The placeholders of other kinds take the `fillers`."""
        text = unicodedata.normalize("NFC", text)
        for mention in reversed(self._mentions(text)):
            kind = mention.kind
            new = typed = text[mention.start : mention.end]
            if mention.term == placeholder(kind):
                new = terms.get(kind) or (fillers or {}).get(kind, typed)
            elif kind in terms:
                new = spelled_like(typed, mention, terms[kind])
            text = text[: mention.start] + new + text[mention.end :]
        return text
