"""What `search` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fairlogic.individuals.pair_store import PairStore
from fairlogic.individuals.regions import Region
from fairlogic.individuals.searching import SearchOutcome
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show
from fairlogic.measures.findings import Counterexample
from fairlogic.measures.intervals import Rate
from fairlogic.results.base import Result


@dataclass(frozen=True)
class Example:
    pair: Counterexample
    distance: float | None


@dataclass(frozen=True, repr=False)
class SearchResult(Result):
    """`rate` is on real rows and `baseline` on uniform inputs. `made_up` examples are no one's row."""

    question: sx.DependsOn
    method: str
    rate: Rate
    baseline: Rate
    baseline_yield: float = 0.0
    outcome: SearchOutcome = field(default_factory=lambda: SearchOutcome(PairStore(1)))
    other_queries: int = 0
    regions: Sequence[Region] = ()
    regions_are_of_rows: bool = True
    examples: Sequence[Example] = ()
    made_up: Sequence[Example] = ()
    files: Sequence[Path] = ()
    _frame: Callable[[], Any] = lambda: None

    @cached_property
    def frame(self) -> Any:
        """Every find: the input, then `<attribute>_other`."""
        return self._frame()

    @property
    def summary(self) -> str:
        outcome, ending = self.outcome, "; interrupted" if self.outcome.is_interrupted else ""
        found = f"{outcome.pairs_found.count:,} found in {outcome.queries:,} queries and {outcome.seconds:.1f} s{ending}"
        return f"{super().summary}; {found}" + (
            "" if outcome.pairs_found.count or not outcome.queries else "; that is no proof"
        )

    def to_dict(self) -> dict[str, Any]:
        regions = [
            {"formula": show(r.formula), "share": r.share, "rate": r.rate.to_dict(), "recall": r.recall}
            for r in self.regions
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
            "baseline": {**self.baseline.to_dict(), "per_query": float(self.baseline_yield)},
            "found": self.outcome.pairs_found.count,
            "queries": self.outcome.queries,
            "other_queries": self.other_queries,
            "seconds": self.outcome.seconds,
            "interrupted": self.outcome.is_interrupted,
            "files": list(map(str, self.files)),
        }

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        measure, unit = (
            sx.Call("rate", (self.question,)),
            "rows" if self.regions_are_of_rows else "uniform inputs",
        )
        yield f"{show(st.Report((measure,)))}  # {self.rate} of {counted(self.rate.size, 'real row')}"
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
        if self.outcome.queries:
            ours = f"{self.method} found {self.outcome.pairs_found.count / self.outcome.queries:.3f}"
            uniform = (
                f"Uniform random inputs: {self.baseline}, or {self.baseline_yield:.3f} finds a query; {ours}."
            )
            yield "\n" + comment(uniform)

    def __str__(self) -> str:
        return super().__str__() + self.text
