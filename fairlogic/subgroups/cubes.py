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
from fairlogic.subgroups.redundancy import Likeness
from fairlogic.subgroups.space import Axis, RuleSet, Space
from fairlogic.subgroups.tapes import Objective

# Numbers in one block: few enough to stay in the processor's cache.
_BLOCK = 1 << 18
_POOL = 200_000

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


def blocks(space: Space, channels: NDArray[Any], combinations: Iterable[tuple[int, ...]]) -> Iterator[Block]:
    """The sums of `channels`, whose first column is the weight."""
    for combination in combinations:
        axes = [space.axes[axis] for axis in combination]
        if all((axis.level >= 0).all() for axis in axes):
            sums = _without_missing(axes, channels, space.least)
        else:
            sums = _with_missing(axes, channels, space.least)
        for index, inside, known in sums:
            is_frequent = known[..., 0] - inside[:, 0] >= space.least
            known = known[is_frequent] if known.ndim == 2 else known
            yield Block(combination, index[is_frequent], inside[is_frequent], known)


def _without_missing(axes: Sequence[Axis], channels: NDArray[Any], least: float) -> Iterator[_Sums]:
    cube = _cube([axis.level for axis in axes], [axis.levels for axis in axes], channels)
    known = cube.sum(axis=0)
    menus = [axis.options.astype(channels.dtype) for axis in axes]
    for index, inside in _multiplied_out(cube[None], np.zeros(1, np.int64), menus, least):
        yield index, inside, known


def _with_missing(axes: Sequence[Axis], channels: NDArray[Any], least: float) -> Iterator[_Sums]:
    """Every rule lets a missing value pass, as a last level. A cell that passes with one is undecided."""
    is_complete = np.all([axis.level >= 0 for axis in axes], axis=0)[:, None]
    both = np.hstack([channels * is_complete, channels * ~is_complete])
    sizes = [axis.levels + 1 for axis in axes]
    cube = _cube([axis.level % size for axis, size in zip(axes, sizes, strict=True)], sizes, both)
    menus = [np.pad(axis.options, ((0, 0), (0, 1)), constant_values=True).astype(both.dtype) for axis in axes]
    total = channels.sum(axis=0)
    for index, sums in _multiplied_out(cube[None], np.zeros(1, np.int64), menus, least):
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
    cubes: NDArray[Any], index: Indices, menus: list[NDArray[Any]], least: float
) -> Iterator[tuple[Indices, NDArray[Any]]]:
    """Apply the next attribute's rules to each cube, and drop those that are too light already."""
    if not menus:
        yield index, cubes[:, 0]
        return
    (options, levels), (_, cells, channels) = menus[0].shape, cubes.shape
    stride = max(1, _BLOCK * levels // (options * cells * channels))
    for start in range(0, len(cubes), stride):
        part = cubes[start : start + stride]
        sums = (menus[0] @ part.reshape(len(part), levels, -1)).reshape(-1, cells // levels, channels)
        numbers = (index[start : start + stride, None] * options + np.arange(options)).ravel()
        is_heavy = sums[:, :, 0].sum(axis=1) >= least
        yield from _multiplied_out(sums[is_heavy], numbers[is_heavy], menus[1:], least)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rule sets from the highest score down, as their option on each axis, or -1."""

    space: Space
    options: Indices
    scores: Floats
    counted: int
    # Whether time allowed counting them all, and whether all above the threshold were kept.
    is_finished: bool
    is_whole: bool

    def rule_set(self, rank: int) -> RuleSet:
        pairs = enumerate(self.options[rank].tolist())
        return tuple((axis, self.space.axes[axis].choice(option)) for axis, option in pairs if option >= 0)

    def distinct(self, likeness: Likeness, top: int) -> list[RuleSet]:
        """Each is the best that is no near-duplicate of one before it."""
        found: list[RuleSet] = []
        stride = max(16, min(256, _BLOCK // len(self.space.mass)))
        for start in range(0, len(self.scores), stride):
            members = self._members(self.options[start : start + stride])
            while len(found) < top and len(new := np.flatnonzero(likeness.are_new(members))):
                found.append(self.rule_set(start + new[0]))
                likeness.add(members[new[0]])
                members[new[0]] = False
            if len(found) == top:
                break
        return found

    def _members(self, options: Indices) -> Flags:
        members = np.ones((len(options), len(self.space.mass)), bool)
        for axis, chosen in zip(self.space.axes, options.T, strict=True):
            members[chosen >= 0] &= axis.options[chosen[chosen >= 0]][:, axis.level] & (axis.level >= 0)
        return members


def rank(whole: Space, objective: Objective, threshold: float, context: RunContext) -> Ranking:
    """Those that score above `threshold`. Of equals, the one with fewer rules comes first."""
    space, counted, is_finished, is_whole = whole.profiles[0], 0, True, True
    kept: list[tuple[Floats, Indices]] = [(np.zeros(0), np.zeros((0, len(space.axes)), np.int64))]
    pending = 0
    for block in blocks(space, whole.by_profile(objective.channels), space.combinations()):
        scores = objective.values(block.inside, block.known)
        is_high, counted = scores > threshold, counted + len(scores)
        shape = [space.axes[axis].option_count for axis in block.combination]
        options = np.full((is_high.sum(), len(space.axes)), -1, np.int64)
        options[:, block.combination] = np.column_stack(np.unravel_index(block.index[is_high], shape))
        kept.append((scores[is_high], options))
        if (pending := pending + len(options)) > 2 * _POOL:
            kept, pending, is_whole = [_sorted(kept, _POOL)], _POOL, False
            threshold = kept[0][0][-1]
        context.progress(f"counting subgroups: {counted:,}")
        if not context.seconds_left and counted > _POOL:
            is_finished = False
            break
    scores, options = _sorted(kept, 2 * _POOL)
    return Ranking(space, options, scores, counted, is_finished, is_whole)


def _sorted(parts: list[tuple[Floats, Indices]], most: int) -> tuple[Floats, Indices]:
    scores, options = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(-scores.round(13), kind="stable")[:most]
    return scores[order], options[order]
