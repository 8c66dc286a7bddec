"""From a cube's cells to the axes of a search, and from a rule set back to a formula."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.measures.groups import CubeCells, Group
from fairlogic.runtime.arrays import Flags
from fairlogic.subgroups.space import RANGE, SUBSET, TERM, AttributeAxis, RuleSet, SubgroupSpace

MAX_VALUES = 100
# Sums of weights are floats here, and a group exactly at its support must count.
_LENIENCY = 1 - 1e-12

# Writes a choice on one axis as a formula about the given subject.
_RuleWriter = Callable[[sx.Expr, tuple[int, ...]], sx.Expr]


@dataclass(frozen=True, eq=False)
class DescribedSpace:
    """A space, with the attribute behind each axis and the way to write a rule on it."""

    space: SubgroupSpace
    attributes: tuple[tuple[sx.Attribute | sx.Terms, _RuleWriter], ...]

    def group(self, rules: RuleSet) -> Group:
        """The rule set as a group that a measure can be taken of."""
        truth = cache(partial(self.space.truth, rules))
        return Group(self.formula(rules), self.spelling(rules), truth)

    def formula(self, rules: RuleSet) -> sx.Expr:
        """The rule set as a formula to evaluate."""
        return self._written(rules, lambda attribute: attribute.value)

    def spelling(self, rules: RuleSet) -> sx.Expr:
        """The rule set as a formula to print, with each attribute as the policy spells it."""
        return self._written(rules, lambda attribute: attribute.spelling)

    def _written(self, rules: RuleSet, subject: Callable[[sx.Attribute | sx.Terms], sx.Expr]) -> sx.Expr:
        formulas = []
        for axis, choice in rules:
            attribute, write_rule = self.attributes[axis]
            formulas.append(write_rule(subject(attribute), choice))
        return sx.all_of(formulas)


def describe(family: sx.Subgroups, cells: CubeCells) -> DescribedSpace:
    """Build the space of a `subgroups(...)` family. An attribute that allows no rule gets no axis."""
    mass = cells.cube.weights()
    min_weight = float(family.support) * mass.sum() * _LENIENCY
    axes = []
    attributes = []
    for attribute in family.attributes:
        if isinstance(attribute, sx.Terms):
            axis, rule = _term_axis(attribute, cells, lambda holds: mass @ holds >= min_weight)
        else:
            axis, rule = _value_axis(attribute, cells)
        if axis.levels > 1 and axis.option_count:
            axes.append(axis)
            attributes.append((attribute, rule))
    depth = min(family.depth or len(axes), len(axes))
    # Even with a support of 0, an empty group is not frequent.
    space = SubgroupSpace(axes=tuple(axes), mass=mass, min_weight=max(min_weight, 1e-300), depth=depth)
    return DescribedSpace(space=space, attributes=tuple(attributes))


def _value_axis(attribute: sx.Attribute, cells: CubeCells) -> tuple[AttributeAxis, _RuleWriter]:
    """A range axis for an attribute with bins, or else a subset axis."""
    keys = cells.cube.key(attribute if attribute.bins else attribute.value)
    present = keys.drop_nulls().unique().sort() if keys.dtype != pl.Null else keys.clear()
    if not attribute.bins and len(present) > MAX_VALUES:
        message = f"`{show(attribute)}` has {len(present):,} values, and subgroups take up to {MAX_VALUES}"
        hint = "give a number bins, or merge the values with a `let` and make that the sensitive attribute"
        raise error(message, attribute.span, hint)
    values = present.to_list()
    place = {value: index for index, value in enumerate(values)}
    level = np.array([place.get(key, -1) for key in keys.to_list()], np.int64)
    if not attribute.bins:
        return AttributeAxis(kind=SUBSET, level=level, levels=len(values)), partial(
            _subset_rule, cells, attribute, values
        )
    edges = [sx.Number(edge) for edge in cells.cube.layout.edges[attribute]]
    return AttributeAxis(kind=RANGE, level=level, levels=len(values)), partial(_range_rule, edges, values)


def _range_rule(
    edges: list[sx.Number], bins: list[int], subject: sx.Expr, choice: tuple[int, ...]
) -> sx.Expr:
    """`bins` are those that have rows. Bin b reaches from edges[b - 1] up to edges[b]."""
    first = bins[choice[0]]
    last = bins[choice[-1]]
    if first == bins[0]:
        return sx.compare(subject, "<", edges[last])
    if last == bins[-1]:
        return sx.compare(subject, ">=", edges[first - 1])
    return sx.Compare((edges[first - 1], subject, edges[last]), ("<=", "<"))


def _subset_rule(
    cells: CubeCells, attribute: sx.Attribute, values: list[str], subject: sx.Expr, choice: tuple[int, ...]
) -> sx.Expr:
    if len(choice) == 1:
        return cells.test(attribute, subject, values[choice[0]])
    others = [value for index, value in enumerate(values) if index not in choice]
    if len(others) == 1 and len(choice) > 2:
        return sx.compare(subject, "!=", cells.literal(attribute, others[0]))
    return sx.InSet(subject, tuple(cells.literal(attribute, values[index]) for index in choice))


def _term_axis(
    attribute: sx.Terms, cells: CubeCells, is_frequent: Callable[[Flags], bool]
) -> tuple[AttributeAxis, _RuleWriter]:
    """An axis of the frequent terms. A cell's level is the pattern of terms that it mentions."""
    truths = {term: cells.truth(sx.Mentions(attribute.value, term), {}) for term in attribute.terms}
    frequent = [term for term, (holds, _) in truths.items() if is_frequent(holds)]
    _, is_known = truths[attribute.terms[0]]
    # A column of zeros leaves something to sort when no term is frequent.
    marks = np.column_stack([*(truths[term][0] for term in frequent), np.zeros_like(is_known)])
    patterns, level = np.unique(marks, axis=0, return_inverse=True)
    axis = AttributeAxis(
        kind=TERM, level=np.where(is_known, level.ravel(), -1), levels=len(patterns), terms=patterns.T[:-1]
    )
    return axis, lambda subject, choice: sx.Mentions(subject, frequent[choice[0]])
