"""Chooses the few conditions, of boxes and margins, that together cover most rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairlogic.forms.conditions import Condition
from fairlogic.provers.base import CoverSoFar, CoverTask, Prover
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext
from fairlogic.verification.lines import LineProver, ProvedLine
from fairlogic.verification.margins import MarginSearch

# No further line is sought for less than this share of the rows.
_NEGLIGIBLE = 0.002
# A line that adds this share of the rows is not worth replacing with a box.
_STRONG = 0.005
# Boxes are sought on if the first covers this share of what the best other line would add.
_RIVALLING = 0.5
_MANY_STRONG = 7
_MOST_FAILURES = 5


@dataclass(eq=False)
class Pool:
    """The lines that are proved so far. It is filled in place, so that Ctrl-C keeps them."""

    task: CoverTask
    lines: list[ProvedLine] = field(default_factory=list)
    # The figures of the complete method.
    scores: dict[str, float] = field(default_factory=dict)

    def open_beside(self, lines: Sequence[ProvedLine]) -> Floats:
        """The weight of each row that could be covered, and that none of these lines covers."""
        task = self.task
        is_covered = np.any([line.covers for line in lines], axis=0)
        return np.asarray(task.weights * (task.is_inside & ~task.is_case & ~is_covered))

    def is_worth_more(self, lines: Sequence[ProvedLine]) -> bool:
        """Whether these lines leave enough rows for another to be sought."""
        return bool(self.open_beside(lines).sum() > _NEGLIGIBLE * self.task.weights.sum())

    def best(self) -> list[ProvedLine]:
        """Up to `top` lines, chosen greedily and then exchanged one for one while that covers more."""
        if len(self.lines) < 2 or self.task.method == "complete":
            return self.lines[: self.task.top]
        # Rows that the same lines cover count as one. Of two lines that tie, the box is the plainer.
        lines = sorted(self.lines, key=lambda line: line.kind != "box")
        packed = np.packbits([line.covers for line in lines], axis=0).T.copy()
        _, first, which = np.unique(
            packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True
        )
        covers = np.array([line.covers[first] for line in lines])
        weights = np.bincount(which.ravel(), self.task.weights)
        chosen: list[int] = []

        def best_beside(others: list[int]) -> tuple[int, Floats]:
            gains = covers @ (weights * ~covers[others].any(axis=0))
            return int(gains.argmax()), gains

        while len(chosen) < self.task.top and (found := best_beside(chosen))[1].any():
            chosen.append(found[0])
        is_improved = True
        while is_improved:
            is_improved = False
            for place in range(len(chosen)):
                rival, gains = best_beside(chosen[:place] + chosen[place + 1 :])
                if gains[rival] > gains[chosen[place]] * (1 + 1e-9):
                    chosen[place], is_improved = rival, True
        for line in list(chosen):
            if not best_beside([other for other in chosen if other != line])[1][line]:
                chosen.remove(line)
        return [lines[line] for line in chosen]

    def add_margins(self, search: MarginSearch, seconds: float, context: RunContext) -> None:
        """Add lines one after another, each for the rows that those before it leave."""
        top = self.task.top
        due = search.work + seconds
        failures = 0
        kept = list(self.lines)
        while (
            len(kept) < top
            and failures < _MOST_FAILURES
            and self.is_worth_more(kept)
            and context.seconds_left
        ):
            context.progress(f"proving margin {len(kept) + 1} of {top}")
            share = 1 / (top - len(kept) + 1) ** 0.9
            work = share * max(due - search.work, 0.02 * seconds)
            worth = self.open_beside(kept)
            found = [
                own
                for own in search.lines(worth, work, context.within(share * context.seconds_left))
                if worth @ own.covers
            ]
            self.lines += found
            kept += sorted(found, key=lambda own: worth @ own.covers)[-1:]
            failures = 0 if found else failures + 1

    def improve_with_margins(self, search: MarginSearch, seconds: float, context: RunContext) -> None:
        """Seek a margin in the place of each chosen line, the weakest first, for as long as that gains."""
        due = search.work + seconds
        tried: set[ProvedLine] = set()
        while search.work < due and context.seconds_left and self.is_worth_more(chosen := self.best()):
            others = {
                line: [own for own in chosen if own is not line] for line in chosen if line not in tried
            }
            added = {line: float(self.open_beside(own) @ line.covers) for line, own in others.items()}
            if not added:
                return
            context.progress(
                f"improving the conditions: {self.task.share(self.open_beside(chosen) == 0):.1%} settled"
            )
            weakest = min(added, key=added.__getitem__)
            tried.add(weakest)
            # While a place is free, no line has to make way.
            is_full = len(chosen) == self.task.top
            worth = self.open_beside(others[weakest] if is_full else chosen)
            work = 2 * seconds / self.task.top
            self.lines += search.lines(worth, work, context, to_beat=1.02 * added[weakest] * is_full)

    def _strong(self) -> list[ProvedLine]:
        """Those of the better half that a box is unlikely to replace."""
        strong: list[ProvedLine] = []
        for line in self.best()[: self.task.top // 2]:
            if self.open_beside(strong) @ line.covers >= _STRONG * self.task.weights.sum():
                strong.append(line)
        return strong

    @property
    def has_room_for_boxes(self) -> bool:
        """Whether rows are left, and margins have not gone on gaining much with every line."""
        return self.is_worth_more(self.lines) and len(self._strong()) < _MANY_STRONG

    def add_boxes(self, prover: Prover, lines: LineProver, effort: float) -> None:
        """Add the prover's boxes for the rows that strong lines leave, once the checker has accepted each."""
        task = self.task
        if strong := self._strong():
            # Long boxes are a last resort.
            top = task.top - len(strong)
            weights = self.open_beside(strong)
            rival = max(float(weights @ line.covers) for line in self.lines)
            task = replace(
                task, weights=weights, top=top, max_length=task.most_items, least_gain=_RIVALLING * rival
            )
        proved: dict[Condition, ProvedLine] = {}

        def accept(condition: Condition) -> bool:
            if line := lines.proved(condition.formula, lambda _: condition.proof):
                proved[condition] = line
            return line is not None

        found = CoverSoFar()
        try:
            prover.cover(replace(task, effort=effort), found, accept)
        finally:
            self.lines += [proved[condition] for condition in found.conditions]
            self.scores = found.scores
