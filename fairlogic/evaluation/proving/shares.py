"""Proved bounds on the share of a network's inputs whose decision depends on some attributes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.domains import MOST_LISTED, Domain, Range, Values
from fairlogic.evaluation.asking import outcome_on_inputs
from fairlogic.evaluation.dependence import Probe
from fairlogic.evaluation.proving.blanks import Blanks
from fairlogic.evaluation.proving.cuts import cuts_in
from fairlogic.evaluation.proving.reading import read_for_question
from fairlogic.forms.base import Axis, Proof, Unreadable
from fairlogic.forms.conditions import cuts_for, is_plain_test, meeting
from fairlogic.forms.networks import Network, Population
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import simplified
from fairlogic.runtime.context import RunContext

_PLACES = 4
# A count varies by far less than this between machines, so a share is stated this much lower.
_SPARE = 1e-6
# Checking takes about this share of the time that it took to grow a tree.
_CHECKING = 0.6
# After a first try, a bound is given up unless what is undecided has to shrink by no more than this.
_FIRST_TRY = 0.125
_MOST_SHRINKING = 3.0


@dataclass(frozen=True, eq=False)
class Shares:
    """At least the share `fair` of the inputs do not flip, and at least `unfair` do, as the proof shows."""

    fair: float
    unfair: float
    proof: Proof | None = None

    def to_dict(self) -> dict[str, float]:
        """Its part of the JSON document."""
        return {"fair": self.fair, "unfair": self.unfair}


@dataclass(frozen=True, eq=False)
class ShareProver:
    """For the inputs as a measure `over inputs` draws them."""

    population: Population

    @staticmethod
    def of(probe: Probe, domain: Domain | None = None) -> ShareProver | None:
        """None unless a network decides at one cut, over inputs whose columns are drawn independently."""
        loaded = probe.loaded
        if probe.node.by or probe.node.is_directed or not probe.attributes or probe.why_vacuous:
            return None
        try:
            model = read_for_question(probe.node, probe.attributes, loaded, with_unseen=False)
        except Unreadable:
            return None
        decision = simplified(model.cuts.plain(outcome_on_inputs(probe.node, loaded)))
        cuts = cuts_in(decision)
        if (
            not isinstance(model.form, Network)
            or len(cuts) != 1
            or decision not in (cuts[0], sx.Not(cuts[0]))
        ):
            return None
        domain = domain or _drawn_domain(probe)
        constraints = [*domain.constraints, *model.assumptions()]
        axes = [own for axis in model.form.axes if (own := _drawn_axis(axis, domain.columns[axis.name]))]
        if len(axes) < len(model.form.axes) or not all(_holds_throughout(own, axes) for own in constraints):
            return None
        changed = [position for position, axis in enumerate(axes) if axis.name in probe.attributes]
        low, high, _ = model.level(cuts[0])
        return ShareProver(Population(model.form.over(axes), changed, (low, high)))

    def proved(
        self, seconds: float, context: RunContext, room: float = 0.0, settles: Callable[[Shares], bool] = bool
    ) -> Shares:
        """The shares, after the work of so many seconds; or once they settle a bound that is `room` away."""
        # Imported here, so that checking a stored proof loads no search.
        from fairlogic.provers.networks.volume import VolumeSearch

        search = VolumeSearch(self.population)
        growing = context.within(context.seconds_left / (1 + _CHECKING))
        seconds /= 1 + _CHECKING
        enough = 0.8 * room
        if room and search.grow(_FIRST_TRY * seconds, growing, enough) > _MOST_SHRINKING * room:
            return Shares(0.0, 0.0)
        while True:
            undecided = search.grow(seconds, growing, enough)
            context.progress("checking the shares of the inputs")
            shares = self.checked(search.tree())
            if not 0 < undecided <= enough or settles(shares):
                return shares
            enough = undecided / 2

    def checked(self, proof: Any, stated: tuple[float, float] | None = None) -> Shares:
        """The shares that a proof shows, rounded down; or else those stated, if it shows just them.

        Raises `Rejected`.
        """
        from fairlogic.proofs.networks.volumes import proved_shares

        exact = proved_shares(self.population, proof)
        fair, unfair = (max(math.floor((own - _SPARE) * 10**_PLACES), 0) / 10**_PLACES for own in exact)
        if stated and all(0 <= own - told < 2 / 10**_PLACES for own, told in zip(exact, stated, strict=True)):
            fair, unfair = stated
        return Shares(fair, unfair, proof)


def _drawn_domain(probe: Probe) -> Domain:
    names = [*sx.columns_read(probe.node), *probe.inputs]
    domain = probe.loaded.domain(names, probe.attributes, with_known=names)
    blank = Blanks.of(probe.loaded, domain, with_unseen=False).seen
    return domain.with_missing((name for name in blank if name not in probe.attributes), as_seen=True)


def _drawn_axis(axis: Axis, extent: Range | Values) -> Axis | None:
    """The values that are drawn for a column, if the model's axis has them all."""
    if isinstance(extent, Range) and axis.values is None:
        return Axis(axis.name, None, extent.low, extent.high, extent.integers)
    if isinstance(extent, Values):
        values = extent.values
    elif extent.integers and extent.high - extent.low < MOST_LISTED:
        values = pl.Series(range(int(extent.low), int(extent.high) + 1))
    else:
        return None
    is_known = (
        set(values) <= set(axis.values)
        if axis.values is not None
        else axis.may_be_missing >= values.has_nulls()
    )
    return Axis(axis.name, values) if is_known else None


def _holds_throughout(formula: sx.Expr, axes: list[Axis]) -> bool:
    """Whether an assumption rules out none of these inputs."""
    for axis in (
        axis for axis in axes if [axis.name] == sx.columns_read(formula) and is_plain_test(formula, axis)
    ):
        tried = np.append(cuts_for([formula], axis.name), [axis.low, axis.high]).clip(axis.low, axis.high)
        return not meeting(sx.Not(formula), axis, np.floor(tried) if axis.is_whole else tried).any()
    return False
