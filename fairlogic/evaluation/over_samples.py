"""Lines `over samples`: TestSGD's procedure, which samples until each group's margin of error is met."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.findings import Finding, GroupResult, beyond
from fairlogic.measures.groups import MAX_GROUPS
from fairlogic.measures.intervals import sampling_margin
from fairlogic.measures.judging import judge
from fairlogic.measures.pairs import values_by_chance
from fairlogic.measures.terms import leaves
from fairlogic.predictors.view.table_view import tidy_names
from fairlogic.runtime.arrays import Flags
from fairlogic.subgroups.finder import SubgroupFinder
from fairlogic.subgroups.sampling import Swapper, perturbed

LEAST_SAMPLES = 1000
MARGIN = 0.05
_MOST_SAMPLES = 2_000_000

# One group's result for each measure.
_Results = tuple[GroupResult, ...]


def judge_on_samples(line: Line, loaded: LoadedPolicy, finder: SubgroupFinder) -> Finding:
    """The finding for a line `over samples`."""
    if any(sx.contains(part, sx.DependsOn) for part in line.parts):
        raise error("`depends_on` is judged over rows or over inputs", line.statement.span)
    sampler = _Sampler(line, loaded, finder)
    has_terms = any(
        isinstance(part, sx.Terms) or (isinstance(part, sx.Listed) and part.of_terms)
        for node in line.parts
        for part in sx.walk(node)
    )
    return replace(sampler.by_swapping() if has_terms else sampler.by_perturbing(), basis="sampled")


def _shortfall(expansion: Expansion) -> float:
    """By what factor the samples must grow."""
    needs = [0.0]
    for term in (term for case in expansion.cases for term in case.terms if term.value is not None):
        sizes = [leaf.sample.draws for leaf in leaves(term) if leaf.sample]
        needs += [LEAST_SAMPLES / min(sizes, default=math.inf), (sampling_margin(term) / MARGIN) ** 2]
    return max(needs)


@dataclass(frozen=True, eq=False)
class _Swap:
    """A group, the rows that become its members, and the term that each kind is swapped for."""

    formula: sx.Expr
    spelling: sx.Expr
    seeds: Flags
    terms: dict[str, str]


class _Sampler:
    def __init__(self, line: Line, loaded: LoadedPolicy, finder: SubgroupFinder) -> None:
        self._finder = finder
        self._line = line
        self._loaded = loaded
        self._scorer = loaded.require_scorer("`over samples`", line.statement.span)
        self._rng = np.random.default_rng(loaded.context.seed)
        self._terms = loaded.binder().families.terms
        table = loaded.rows.table
        weighting = loaded.rows.weighting
        read = [
            name
            for node in (*line.parts, *([weighting.column] if weighting else []))
            for name in sx.columns_read(node)
        ]
        fixed = {name for attribute in loaded.attributes for name in sx.columns_read(attribute)}
        self._movable = [
            name for name in self._scorer.inputs if name not in fixed and not self._scorer.reads_text
        ]
        self._domain = loaded.domain(self._movable)
        self._real = self._scorer.seed_rows(table, [*self._scorer.inputs, *read, *self._domain.columns])

    def by_perturbing(self) -> Finding:
        """One pool serves all groups. Each round copies every row, so groups keep their real shares."""
        height = self._real.height
        parts = list[Table]()
        copies = 1
        context = self._loaded.context
        most = max(1, _MOST_SAMPLES // max(1, height)) if self._movable else 1
        while True:
            context.progress(f"asking the model about {copies * height:,} samples")
            seeds = pl.concat([self._real] * (copies - len(parts)))
            asked = self._scorer.asked(perturbed(seeds, self._movable, self._domain, self._rng))
            parts += [asked.sliced(copy * height, height) for copy in range(copies - len(parts))]
            expansion = self._expanded(self._line, parts, repeats=copies)
            shortfall = _shortfall(expansion)
            if shortfall <= 1 or copies == most or not context.seconds_left:
                break
            copies = min(most, math.ceil(copies * shortfall))
        finding = replace(judge(expansion, self._loaded.program), samples=copies * height)
        if shortfall <= 1 or not self._movable:
            return finding
        return replace(finding, reason=finding.reason or f"sampling stopped before every margin was {MARGIN}")

    def by_swapping(self) -> Finding:
        line = self._line
        loaded = self._loaded
        context = self._loaded.context
        if len(line.loops) != 1 or any(sx.contains(m, (sx.Peers, sx.Terms)) for m in line.measures):
            hint = "use one `for`, and a measure that compares a group with the rest, such as parity_gap(g)"
            raise error("over samples, each group of terms is measured by itself", line.statement.span, hint)
        swaps = [swap for family in line.loops[0].families for swap in self._swaps(family)]
        swapper = Swapper({kind: found.terms for kind, found in self._terms.items()})
        real = self._scorer.asked(self._real)
        findings = list[Finding]()
        samples = 0
        order = self._rng.permutation(self._real.height)
        for number, swap in enumerate(swaps):
            if findings and not context.seconds_left:
                break
            context.progress(f"swapping terms: group {number + 1:,} of {len(swaps):,}")
            own = replace(
                line,
                loops=(replace(line.loops[0], families=(sx.Listed((swap.formula,), (swap.spelling,)),)),),
            )
            parts = [real.keeping(~real.evaluate(swap.formula).fill_null(True))]
            seeds = order[swap.seeds[order]]
            # Two rounds bring any rate's margin under half of `MARGIN`.
            for start in range(0, min(len(seeds), 2 * LEAST_SAMPLES), LEAST_SAMPLES):
                batch = seeds[start : start + LEAST_SAMPLES]
                parts.append(self._scorer.asked(self._swapped(self._real[batch], swap, swapper)))
                samples = samples + len(batch)
                expansion = self._expanded(own, parts)
                if _shortfall(expansion) <= 1:
                    break
            swapped = self._joined(parts[1:])
            originals = real.at(seeds[: swapped.height])
            null_values = values_by_chance(expansion, originals, swapped, len(swaps)) if swap.terms else ()
            findings.append(judge(expansion, loaded.program, among=len(swaps), null_values=null_values))
        return self._merged(findings, len(swaps), samples)

    def _merged(self, findings: Sequence[Finding], groups: int, samples: int) -> Finding:
        line = self._line
        width = len(self._line.measures)
        kept = [finding.results for finding in findings if finding.results]

        def urgency(results: Sequence[GroupResult]) -> tuple[int, float]:
            rank = ("fail", "inconclusive", "pass").index(results[0].verdict or "pass")
            return rank, -(beyond(results[0], line) if line.bounds else abs(float(results[0].value or 0)))

        if line.is_searched:
            kept = sorted(kept, key=urgency)
            kept = (kept if line.bounds else self._without_complements(kept))[: self._finder.top]
        reason = (
            f"time ran out after {len(findings):,} of {groups:,} groups" if len(findings) < groups else None
        )
        return Finding(
            line,
            tuple(result for results in kept for result in results[:width]),
            tuple(group for finding in findings for group in finding.excluded),
            max((finding.missing for finding in findings), default=0),
            reason or (None if kept else "no group matches"),
            len(findings) if line.is_searched else None,
            samples,
            is_exhaustive=reason is None,
        )

    def _without_complements(self, ranked: list[_Results]) -> list[_Results]:
        """Less each group of real rows that is just the rest of an earlier one."""
        table = self._loaded.rows.table
        kept: list[_Results] = []
        rests: list[pl.Series] = []
        for results in ranked:
            if len(kept) == self._finder.top:
                break
            if not sx.contains(results[0].group, sx.Mentions):
                members = table.evaluate(self._loaded.formula(results[0].group)).cast(pl.Boolean)
                if any(members.equals(rest) for rest in rests):
                    continue
                rests.append(~members)
            kept.append(results)
        return kept

    def _swapped(self, seeds: pl.DataFrame, swap: _Swap, swapper: Swapper) -> pl.DataFrame:
        if not swap.terms:
            return perturbed(seeds, self._movable, self._domain, self._rng)
        columns = seeds.to_dict()
        for name in {name for kind in swap.terms for name in sx.columns_read(self._terms[kind])}:
            terms = {
                kind: term for kind, term in swap.terms.items() if self._terms[kind].value == sx.Column(name)
            }
            columns[name] = pl.Series(
                [swapper.swapped(text, terms) for text in columns[name]], dtype=pl.String
            )
        return pl.DataFrame(columns)

    def _swaps(self, family: sx.Expr) -> Iterator[_Swap]:
        """A group of terms is frequent if the rows that mention their kinds are, as in the paper."""
        table = self._loaded.rows.table
        weights = self._loaded.rows.weights()

        def holds(formula: sx.Expr) -> Flags:
            return table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy()

        mentions = {
            kind: [sx.Mentions(found.value, term) for term in found.terms]
            for kind, found in self._terms.items()
        }
        has_kind = {kind: holds(sx.Or(tuple(tests))) for kind, tests in mentions.items()}
        if isinstance(family, sx.Listed) and family.of_terms:
            kind_of: dict[sx.Expr, tuple[str, str]] = {
                t: (kind, t.phrase) for kind, tests in mentions.items() for t in tests
            }
            for formula, spelling in zip(family.groups, family.spellings, strict=True):
                terms = dict(kind_of[part] for part in sx.conjuncts(formula))
                if (seeds := np.all([has_kind[kind] for kind in terms], axis=0)).any():
                    yield _Swap(formula, spelling, seeds, terms)
            return
        if not isinstance(family, sx.Subgroups):
            raise error("over samples, give these groups a line of their own", family.span)
        count = 0
        for formula, spelling in [(sx.TRUE, sx.TRUE), *self._without_terms(family)]:
            members = holds(formula)
            room = (family.depth or math.inf) - len(sx.conjuncts(formula))
            sizes = range(formula == sx.TRUE, int(min(room, len(mentions))) + 1)
            for kinds in (kinds for size in sizes for kinds in combinations(mentions, size)):
                seeds = np.all([members, *(has_kind[kind] for kind in kinds)], axis=0)
                is_frequent = seeds.any() and weights @ seeds >= family.support * weights.sum()
                for tests in product(*(mentions[kind] for kind in kinds)) if is_frequent else ():
                    if (count := count + 1) > MAX_GROUPS:
                        hint = "raise the support, or limit the depth"
                        raise error(f"over {MAX_GROUPS:,} groups would each need samples", family.span, hint)
                    written = (
                        replace(t, operand=self._terms[k].spelling) for k, t in zip(kinds, tests, strict=True)
                    )
                    terms = {kind: test.phrase for kind, test in zip(kinds, tests, strict=True)}
                    yield _Swap(sx.all_of([formula, *tests]), sx.all_of([spelling, *written]), seeds, terms)

    def _without_terms(self, family: sx.Subgroups) -> list[tuple[sx.Expr, sx.Expr]]:
        plain = replace(family, attributes=tuple(a for a in family.attributes if isinstance(a, sx.Attribute)))
        sizes = sx.Comprehension(
            "sum", sx.Measure("count", sx.GroupVariable("g"), sx.TRUE), sx.Loop("g", (plain,))
        )
        (expansion,) = expand_lines([Line(st.Report(()), (sizes,))], self._loaded.rows, finder=self._finder)
        return [(group.formula, group.spelling) for search in expansion.searches for group in search.groups]

    def _joined(self, parts: Sequence[Table]) -> Table:
        frame = pl.concat([part.columns(tidy_names(self._real)) for part in parts], how="vertical_relaxed")
        outputs = {key: pl.concat([part.derived[key] for part in parts]) for key in parts[-1].derived}
        return Table(TableSource(frame), derived=outputs)

    def _expanded(self, line: Line, parts: Sequence[Table], repeats: int = 1) -> Expansion:
        rows = Rows(self._joined(parts), self._loaded.rows.weighting)
        return expand_lines([line], rows, self._loaded.outcomes, self._finder, repeats)[0]
