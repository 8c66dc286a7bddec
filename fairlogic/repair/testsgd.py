"""TestSGD: rows that get the decision which the worst group lacks, made into members of that group."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.auditing.mining import mined
from fairlogic.data.table import Table
from fairlogic.evaluation.dependence import on_real_rows
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import beyond
from fairlogic.options import MineOptions
from fairlogic.predictors.view.table_view import columns_by_input
from fairlogic.repair.task import RepairTask, TrainingSet, is_about_groups
from fairlogic.results.repair import Standing
from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.subgroups.sampling import Swapper, perturbed

_FEWEST_SAMPLES = 50
_FEWEST_SEEDS = 25


def in_group_samples(
    task: RepairTask, training_set: TrainingSet, best: Callable[[], Standing]
) -> Iterator[TrainingSet]:
    """The samples keep the class that the model gave them. Their number grows to a tenth of the rows.

    Each kind of sample is tried for the group, and then for the rest with the other decision. It may be the
    rest that is few, and so easily moved.
    """
    standing = best()
    loaded = task.under(standing.model, task.training)
    group = _worst_group(standing, loaded)
    maker = _MemberMaker(loaded)
    is_member = maker.holds(group)
    is_favoured = maker.decisions
    sides = [(group, True)]
    if 0 < is_member.mean() < 1:
        is_behind = bool(is_favoured[is_member].mean() < is_favoured[~is_member].mean())
        sides = [(group, is_behind), (sx.Not(group), not is_behind)]
    most = max(_FEWEST_SAMPLES, len(is_member) // 10)
    for (side, decision), make in product(sides, (maker.made_members, maker.neighbours)):
        rows, classes = make(side, decision, most, task.rng)
        samples = training_set.made_up(rows, classes)
        counts = (_FEWEST_SAMPLES, most // 4, most)
        for count in sorted({min(len(classes), max(_FEWEST_SAMPLES, count)) for count in counts} - {0}):
            yield training_set + samples.at(np.arange(count))


def _worst_group(standing: Standing, loaded: LoadedPolicy) -> sx.Expr:
    """The group of the line that is missed by most, or else the worst subgroup."""
    failing = [
        (beyond(result, finding.line), -result.rows, group)
        for finding in standing.findings
        if finding.kind == "require" and is_about_groups(finding.line)
        for result in finding.results
        if result.verdict != "pass" and result.value is not None
        if (group := _named_group(finding.line) if result.group == sx.TRUE else loaded.formula(result.group))
    ]
    if failing:
        return max(failing, key=lambda miss: miss[:2])[2]
    if any(sx.contains(attribute, sx.Probable) for attribute in loaded.attributes):
        return sx.TRUE
    results = mined(loaded, MineOptions(top=1)).finding.results
    return loaded.formula(results[0].group) if results else sx.TRUE


def _named_group(line: Line) -> sx.Expr | None:
    """The first group that a line without `for` measures."""
    measures = (part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Measure))
    groups = (own.sides[0] if own.sides else own.given for own in measures)
    return next((own for own in groups if sx.columns_read(own) and not sx.free_groups(own)), None)


class _MemberMaker:
    """Makes up members of a group from a policy's rows."""

    def __init__(self, loaded: LoadedPolicy) -> None:
        self._loaded = loaded
        self._table = loaded.rows.table
        self._scorer = loaded.require_model()
        self._decision = on_real_rows(loaded.formula(sx.Name("decision")), loaded)
        self.decisions = self.holds(self._decision)

    def holds(self, formula: sx.Expr) -> Flags:
        """The rows in which a bound formula is true."""
        return self._table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy()

    def made_members(
        self, group: sx.Expr, decision: bool, most: int, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, NDArray[Any]]:
        """Rows that got `decision`, changed so that they are in `group`, with the classes that they had."""
        is_seed = self.decisions == decision
        members = np.flatnonzero(self.holds(group))
        mentions = [part for part in sx.conjuncts(group) if isinstance(part, sx.Mentions)]
        sensitive = {name for attribute in self._loaded.attributes for name in sx.columns_read(attribute)}
        defining = [
            name for name in sx.columns_read(group) if name in self._scorer.inputs and name in sensitive
        ]
        if mentions:
            return self._most_telling(*self._with_terms(mentions, is_seed, rng), decision, most)
        real = self._scorer.seed_rows(self._table, self._scorer.inputs)
        if not defining or not len(members) or self._scorer.reads_text:
            return real.clear(), self._classes(self._table)[:0]
        seeds = rng.permutation(np.flatnonzero(is_seed))
        columns = [own for name in defining for own in columns_by_input(real)[name]]
        donors = real.select(columns)[rng.choice(members, len(seeds))]
        return self._most_telling(real[seeds].with_columns(donors.get_columns()), seeds, decision, most)

    def _most_telling(
        self, changed: pl.DataFrame, seeds: Indices, decision: bool, most: int
    ) -> tuple[pl.DataFrame, NDArray[Any]]:
        """First those that lost `decision` by joining the group, since the others teach the model nothing."""
        if not len(seeds):
            return changed, self._classes(self._table)[seeds]
        others = self._table.at(seeds).columns(
            name for name in sx.columns_read(self._decision) if name not in changed
        )
        asked = self._scorer.asked(changed.with_columns(others.get_columns()))
        keeps_decision = (asked.evaluate(self._decision) == decision).fill_null(True).to_numpy()
        chosen = np.argsort(keeps_decision, kind="stable")[:most]
        return changed[chosen], self._classes(self._table)[seeds[chosen]]

    def _with_terms(
        self, mentions: list[sx.Mentions], is_seed: Flags, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, Indices]:
        """Texts that mention the group's kinds of term, with the group's own terms swapped in."""
        kinds = self._loaded.binder().families.terms
        terms = {
            kind: test.phrase for test in mentions for kind, own in kinds.items() if test.phrase in own.terms
        }
        for kind in terms:
            is_seed = is_seed & self.holds(
                sx.Or(tuple(sx.Mentions(kinds[kind].value, own) for own in kinds[kind].terms))
            )
        seeds = rng.permutation(np.flatnonzero(is_seed))
        rows = self._scorer.seed_rows(self._table, self._scorer.inputs)[seeds]
        swapper = Swapper({kind: own.terms for kind, own in kinds.items()})
        for name in {name for test in mentions for name in sx.columns_read(test) if name in rows.columns}:
            rows = rows.with_columns(
                pl.Series(name, [swapper.swapped(text, terms) for text in rows[name]], pl.String)
            )
        return rows, seeds

    def neighbours(
        self, group: sx.Expr, decision: bool, most: int, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, NDArray[Any]]:
        """The paper's own samples: members that got `decision`, perturbed, and that still get it.

        Only those that barely got it are taken, since the model learns nothing from what it is sure of.
        """
        members = np.flatnonzero(self.holds(group) & (self.decisions == decision))
        scores = self._table.evaluate(sx.SCORE).to_numpy()
        others = scores[self.decisions != decision]
        distances = np.abs(scores[members] - (others.mean() if len(others) else 0.5))
        members = members[np.argsort(distances, kind="stable")[: max(_FEWEST_SEEDS, len(members) // 8)]]
        loaded = self._loaded
        scorer = self._scorer
        sensitive = {name for attribute in loaded.attributes for name in sx.columns_read(attribute)}
        movable = [name for name in scorer.inputs if name not in sensitive and not scorer.reads_text]
        domain = loaded.domain(movable)
        real = scorer.seed_rows(
            self._table, [*scorer.inputs, *sx.columns_read(self._decision), *domain.columns]
        )
        scored = scorer.asked(perturbed(real[_drawn(members, 2 * most, rng)], movable, domain, rng))
        kept = scored.keeping((scored.evaluate(self._decision) == decision).fill_null(False)).sliced(0, most)
        return kept.columns(real.columns), self._classes(kept)

    def _classes(self, table: Table) -> NDArray[Any]:
        return self._scorer.model.reading.predicted_classes(
            table.evaluate(sx.Output("prediction")).to_numpy()
        )


def _drawn(rows: Indices, count: int, rng: np.random.Generator) -> Indices:
    """So many of the rows in random order, which repeat only if there are too few."""
    return np.resize(rng.permutation(rows), count if len(rows) else 0)
