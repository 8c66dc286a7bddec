"""Counts every rule set: a cube for each combination of attributes, multiplied out by their rules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.redundancy import RedundancyFilter
from fairlogic.subgroups.space import AttributeAxis, RuleSet, SubgroupSpace
from fairlogic.subgroups.tapes import Objective

# Numbers in one block: few enough to stay in the processor's cache.
_BLOCK = 1 << 18
# How many of the best rule sets are kept when there are too many to keep all.
_POOL = 200_000

# As in a `Block`: index, inside, known.
_Sums = tuple[Indices, NDArray[Any], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Block:
    """Frequent rule sets on one combination. `index` numbers their options, the first attribute's highest.

    `known` has the sums over the group and the rest together: for each rule set, or once if they are alike.
    """

    combination: tuple[int, ...]
    index: Indices
    inside: NDArray[Any]
    known: NDArray[Any]


def blocks(
    space: SubgroupSpace, channels: NDArray[Any], combinations: Iterable[tuple[int, ...]]
) -> Iterator[Block]:
    """Sum `channels`, whose first column is the weight, over every frequent rule set."""
    for combination in combinations:
        axes = [space.axes[axis] for axis in combination]
        if any(axis.has_missing for axis in axes):
            sums = _with_missing(axes, channels, space.min_weight)
        else:
            sums = _without_missing(axes, channels, space.min_weight)
        for index, inside, known in sums:
            is_frequent = known[..., 0] - inside[:, 0] >= space.min_weight
            if known.ndim == 2:
                known = known[is_frequent]
            yield Block(
                combination=combination, index=index[is_frequent], inside=inside[is_frequent], known=known
            )


def _without_missing(
    axes: Sequence[AttributeAxis], channels: NDArray[Any], min_weight: float
) -> Iterator[_Sums]:
    cube = _cube([axis.level for axis in axes], [axis.levels for axis in axes], channels)
    known = cube.sum(axis=0)
    option_tables = [axis.options.astype(channels.dtype) for axis in axes]
    for index, inside in _multiplied_out(cube[None], np.zeros(1, np.int64), option_tables, min_weight):
        yield index, inside, known


def _with_missing(
    axes: Sequence[AttributeAxis], channels: NDArray[Any], min_weight: float
) -> Iterator[_Sums]:
    """Every rule lets a missing value pass, as a last level. A cell that passes with one is undecided."""
    is_complete = np.all([axis.level >= 0 for axis in axes], axis=0)[:, None]
    both = np.hstack([channels * is_complete, channels * ~is_complete])
    sizes = [axis.levels + 1 for axis in axes]
    cube = _cube([axis.level % size for axis, size in zip(axes, sizes, strict=True)], sizes, both)
    option_tables = [
        np.pad(axis.options, ((0, 0), (0, 1)), constant_values=True).astype(both.dtype) for axis in axes
    ]
    total = channels.sum(axis=0)
    for index, sums in _multiplied_out(cube[None], np.zeros(1, np.int64), option_tables, min_weight):
        inside, undecided = np.hsplit(sums, 2)
        yield index, inside, total - undecided


def _cube(levels: Sequence[Indices], shape: Sequence[int], channels: NDArray[Any]) -> NDArray[Any]:
    """The sums of the channels for each combination of levels."""
    cube = np.zeros((math.prod(shape), channels.shape[1]), channels.dtype)
    places = np.ravel_multi_index(tuple(levels), tuple(shape))
    order = np.argsort(places, kind="stable")
    present, starts = np.unique(places[order], return_index=True)
    if len(present):
        cube[present] = np.add.reduceat(channels[order], starts)
    return cube


def _multiplied_out(
    cubes: NDArray[Any], index: Indices, option_tables: list[NDArray[Any]], min_weight: float
) -> Iterator[tuple[Indices, NDArray[Any]]]:
    """Apply the next attribute's rules to each cube, and drop those that are too light already."""
    if not option_tables:
        yield index, cubes[:, 0]
        return
    options, levels = option_tables[0].shape
    _, cells, channels = cubes.shape
    stride = max(1, _BLOCK * levels // (options * cells * channels))
    for start in range(0, len(cubes), stride):
        part = cubes[start : start + stride]
        sums = (option_tables[0] @ part.reshape(len(part), levels, -1)).reshape(-1, cells // levels, channels)
        numbers = (index[start : start + stride, None] * options + np.arange(options)).ravel()
        is_heavy = sums[:, :, 0].sum(axis=1) >= min_weight
        yield from _multiplied_out(sums[is_heavy], numbers[is_heavy], option_tables[1:], min_weight)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rule sets from the highest score down, as their option on each axis, or -1."""

    space: SubgroupSpace
    options: Indices
    scores: Floats
    counted: int
    # Whether time allowed counting them all, and whether all above the threshold were kept.
    is_finished: bool
    is_complete: bool

    def rule_set(self, rank: int) -> RuleSet:
        """The rule set at this place in the ranking."""
        pairs = enumerate(self.options[rank].tolist())
        return tuple((axis, self.space.axes[axis].choice(option)) for axis, option in pairs if option >= 0)

    def distinct(self, redundancy: RedundancyFilter, top: int) -> list[RuleSet]:
        """The `top` rule sets, each the best that is no near-duplicate of one before it."""
        chosen: list[RuleSet] = []
        stride = max(16, min(256, _BLOCK // len(self.space.mass)))
        for start in range(0, len(self.scores), stride):
            members = self._members(self.options[start : start + stride])
            while len(chosen) < top:
                new = np.flatnonzero(redundancy.are_new(members))
                if not len(new):
                    break
                chosen.append(self.rule_set(start + new[0]))
                redundancy.add(members[new[0]])
                members[new[0]] = False
            if len(chosen) == top:
                break
        return chosen

    def _members(self, options: Indices) -> Flags:
        members = np.ones((len(options), len(self.space.mass)), bool)
        for axis, chosen in zip(self.space.axes, options.T, strict=True):
            has_rule = chosen >= 0
            members[has_rule] &= axis.options[chosen[has_rule]][:, axis.level] & (axis.level >= 0)
        return members


def rank(whole: SubgroupSpace, objective: Objective, threshold: float, context: RunContext) -> Ranking:
    """Score every rule set, and rank those above `threshold`. Of equals, the one with fewer rules leads."""
    space = whole.merged
    counted = 0
    is_finished = True
    is_complete = True
    kept: list[tuple[Floats, Indices]] = [(np.zeros(0), np.zeros((0, len(space.axes)), np.int64))]
    kept_count = 0
    for block in blocks(space, whole.by_profile(objective.channels), space.combinations()):
        scores = objective.values(block.inside, block.known)
        counted += len(scores)
        is_high = scores > threshold
        shape = [space.axes[axis].option_count for axis in block.combination]
        options = np.full((is_high.sum(), len(space.axes)), -1, np.int64)
        options[:, block.combination] = np.column_stack(np.unravel_index(block.index[is_high], shape))
        kept.append((scores[is_high], options))
        kept_count += len(options)
        if kept_count > 2 * _POOL:
            best_scores, best_options = _highest(kept, _POOL)
            kept = [(best_scores, best_options)]
            kept_count = _POOL
            threshold = best_scores[-1]
            is_complete = False
        context.progress(f"counting subgroups: {counted:,}")
        if not context.seconds_left and counted > _POOL:
            is_finished = False
            break
    scores, options = _highest(kept, 2 * _POOL)
    return Ranking(
        space=space,
        options=options,
        scores=scores,
        counted=counted,
        is_finished=is_finished,
        is_complete=is_complete,
    )


def _highest(parts: list[tuple[Floats, Indices]], most: int) -> tuple[Floats, Indices]:
    scores = np.concatenate([scores for scores, _ in parts])
    options = np.concatenate([options for _, options in parts])
    # Rounded, so that equal scores keep their order whatever their last digits.
    order = np.argsort(-scores.round(13), kind="stable")[:most]
    return scores[order], options[order]
