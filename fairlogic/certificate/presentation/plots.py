"""The scale on which a table's values and intervals are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fairlogic.certificate.folder import Json

_PLOT_WIDTH = 190
_PLOT_MARGIN = 8


@dataclass(frozen=True)
class Plot:
    """One scale for a table's values, intervals and bounds."""

    low: float
    high: float
    marks: Sequence[float]
    width: int = _PLOT_WIDTH

    def x(self, value: float | None, otherwise: float = 0.0) -> float:
        share = (
            otherwise if value is None else min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))
        )
        return round(_PLOT_MARGIN + share * (self.width - 2 * _PLOT_MARGIN), 1)


def plot_of(results: Sequence[Json], bounds: Sequence[Json] = ()) -> Plot:
    """The scale that holds these results and bounds."""
    marks = [bound["value"] for bound in bounds] or [0.0]
    values = [*marks, *(result["value"] for result in results if result["value"] is not None)]
    # One very wide interval must not squeeze the others into a dot.
    reach = 3 * max(max(values) - min(values), 0.05)
    ends = [end for result in results for end in (result["low"], result["high"]) if end is not None]
    low = max(min(values + ends), min(values) - reach)
    high = min(max(values + ends), max(values) + reach)
    return Plot(low, max(high, low + 1e-9), marks)
