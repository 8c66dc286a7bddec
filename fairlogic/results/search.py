"""What `search` returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairlogic.individuals.regions import Region
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show
from fairlogic.measures.finding_text import revealing_notes
from fairlogic.measures.findings import Counterexample
from fairlogic.measures.intervals.simultaneous import Rate
from fairlogic.measures.revealing import RevealingValue
from fairlogic.results.base import Deferred, Result, ready


@dataclass(frozen=True)
class Example:
    """A find, and its distance from the nearest real row, if there is one."""

    pair: Counterexample
    distance: float | None


@dataclass(frozen=True, repr=False)
class SearchResult(Result):
    """What a search found. `rate` is on real rows, and `baseline` and `made_up` on uniform inputs."""

    question: sx.DependsOn
    method: str
    rate: Rate
    baseline: Rate
    baseline_yield: float = 0.0
    baseline_queries: int = 0
    # How many distinct regions hold a find.
    baseline_regions: int = 0
    regions_reached: int = 0
    found: int = 0
    queries: int = 0
    seconds: float = 0.0
    is_interrupted: bool = False
    other_queries: int = 0
    regions: Sequence[Region] = ()
    regions_are_of_rows: bool = True
    examples: Sequence[Example] = ()
    made_up: Sequence[Example] = ()
    files: Sequence[Path] = ()
    revealing: Sequence[RevealingValue] = ()
    _frame: Deferred[Any] = field(default_factory=lambda: ready(None))

    @property
    def frame(self) -> Any:
        """Every find: the input, then `<attribute>_other`."""
        return self._frame.value

    @property
    def rows_sent(self) -> int:
        """Every row that the model was given, for whatever purpose."""
        return self.queries + self.other_queries

    @property
    def summary(self) -> str:
        """One line on the finds and their cost."""
        finds = f"{self.found:,} found for {self.rows_sent:,} rows sent, in {self.seconds:.1f} s"
        summary = f"{super().summary}; {finds}"
        if self.is_interrupted:
            summary += "; interrupted"
        if self.queries and not self.found:
            summary += "; that is no proof"
        return summary

    def to_dict(self) -> dict[str, Any]:
        """The `--json` document."""
        regions = [
            {
                "formula": show(region.formula),
                "share": region.share,
                "rate": region.rate.to_dict(),
                "recall": region.recall,
            }
            for region in self.regions
        ]
        return {
            **super().to_dict(),
            "question": show(self.question),
            "method": self.method,
            "rate": self.rate.to_dict(),
            "rules": regions,
            "rules_over": "rows" if self.regions_are_of_rows else "inputs",
            "examples": [
                {**example.pair.to_dict(), "distance": example.distance} for example in self.examples
            ],
            "baseline": {
                **self.baseline.to_dict(),
                "per_query": float(self.baseline_yield),
                "queries": self.baseline_queries,
                "regions_reached": self.baseline_regions,
            },
            "regions_reached": self.regions_reached,
            "rows_sent": self.rows_sent,
            "found": self.found,
            "queries": self.queries,
            "other_queries": self.other_queries,
            "seconds": self.seconds,
            "interrupted": self.is_interrupted,
            "reveals": [value.to_dict() for value in self.revealing],
            "files": list(map(str, self.files)),
        }

    @property
    def text(self) -> str:
        """The rate, the regions and the examples, as lines to paste into a policy."""
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        measure = sx.Call("rate", (self.question,))
        unit = "rows" if self.regions_are_of_rows else "uniform inputs"
        yield f"{show(st.Report((measure,)))}  # {self.rate} of {counted(self.rate.size, 'real row')}"
        yield from map(comment, revealing_notes(self.revealing))
        if self.regions:
            yield "\n" + comment(f"Where the cases lie, measured on held-out {unit}:")
        for number, region in enumerate(self.regions, 1):
            figures = (
                f"{region.share:.1%} of the {unit}, {region.recall:.0%} of the cases; rate {region.rate}"
            )
            yield f"{show(st.Let(f'region{number}', (), region.formula))}  # {figures}"
        if self.examples:
            yield "\n" + comment("The pairs nearest to real rows:")
        for number, example in enumerate(self.examples, 1):
            other = show(example.pair.other or sx.TRUE)
            yield f"{show(st.Let(f'example{number}', (), example.pair.input))}  # changes with {other}"
        if self.queries:
            own = f"{self.found / self.rows_sent:.3f} finds for each row sent"
            yield "\n" + comment(f"{self.method}: {own}, in {counted(self.regions_reached, 'region')}.")
            uniform = f"{self.baseline_yield:.3f} for each of {self.baseline_queries:,} rows"
            reached = counted(self.baseline_regions, "region")
            yield comment(f"Uniform random inputs: {uniform}, in {reached}; their rate is {self.baseline}.")

    def __str__(self) -> str:
        return super().__str__() + self.text
