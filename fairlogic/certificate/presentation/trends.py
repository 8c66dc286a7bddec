"""Charts of the lines that range over years, quarters or months."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairlogic.certificate.folder import Json
from fairlogic.certificate.presentation.words import (
    PERIODS,
    label_of,
    parts_of,
    sentence_case,
    subject_and_value,
)
from fairlogic.language import syntax as sx

_MOST_SERIES = 8
_MOST_TICKS = 8
# The drawing area, within a picture of 820 by 190.
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 790, 10, 165


@dataclass(frozen=True)
class Trend:
    """One measure of a line: each group's value by period."""

    title: str
    unit: str | None
    marks: Sequence[float]
    series: Mapping[str, Mapping[str, float | None]]

    @property
    def periods(self) -> list[str]:
        """In the order of time."""
        return sorted({period for values in self.series.values() for period in values})

    @property
    def ticks(self) -> list[str]:
        """The periods that are named under the chart."""
        return self.periods[:: -(-len(self.periods) // _MOST_TICKS)]

    @property
    def drawn(self) -> list[str]:
        """The groups that have a line in the chart."""
        return list(self.series)[:_MOST_SERIES]

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest value on its axis."""
        values = [value for group in self.drawn for value in self.series[group].values() if value is not None]
        return min([*values, *self.marks], default=0), max([*values, *self.marks], default=1)

    def y(self, value: float) -> float:
        """Where a value is drawn."""
        low, high = self.ends
        return round(_BOTTOM - (_BOTTOM - _TOP) * ((value - low) / (high - low) if high > low else 0.5), 1)

    def x(self, period: str) -> float:
        """Where a period is drawn."""
        return round(_LEFT + (_RIGHT - _LEFT) * (self.periods.index(period) + 0.5) / len(self.periods), 1)

    def points(self, group: str) -> list[tuple[float, float]]:
        """Those of one group's line."""
        values = sorted(self.series[group].items())
        return [(self.x(period), self.y(value)) for period, value in values if value is not None]


def trends(document: Json) -> Iterator[Trend]:
    """One for each measure of each line over periods."""
    for line in (*document["requirements"], *document["reports"]):
        by_measure: dict[tuple[str, str | None], dict[str, dict[str, float | None]]] = {}
        for result in line["results"]:
            tests = parts_of(result["group"])
            period = next(filter(_is_period, tests), None)
            if period is None:
                break
            group = label_of(tuple(test for test in tests if test is not period)) or "Everyone"
            _, name = subject_and_value(period) or ("", "")
            by_measure.setdefault((result["heading"], result["unit"]), {}).setdefault(group, {})[name] = (
                result["value"]
            )
        for (heading, unit), series in by_measure.items():
            title = f"{sentence_case(line['name'])}: {heading}" if line["name"] else heading
            yield Trend(title, unit, [bound["value"] for bound in line["bounds"]], series)


def _is_period(test: sx.Expr) -> bool:
    subject = test.operands[0] if isinstance(test, sx.Compare) and test.operators == ("==",) else None
    return isinstance(subject, sx.Call) and subject.function in PERIODS
