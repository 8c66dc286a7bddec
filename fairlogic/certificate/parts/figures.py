"""The facts of one group's figure, and how far a stated one may be from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from fairlogic.auditing.checking import checked
from fairlogic.certificate.comparison import Comparison, MayDiffer, are_close, ends_of
from fairlogic.certificate.folder import Json
from fairlogic.certificate.parts.part import Audit
from fairlogic.certificate.suppression import Figure, Rank
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import raise_errors
from fairlogic.language.lines import lower_line
from fairlogic.language.parser import parse_expression
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Finding, GroupResult

# An interval that is simulated, or that an earlier method made, may be this share of its width away.
_INTERVAL_SLACK = 0.25
# A fraction with more characters than this is of reals, and one of twice as many is not written.
_LONG_FRACTION = 100
_OTHER_INTERVAL = "these intervals were made in another way than this release's"


def counted_figure(entry: Json, results: Sequence[GroupResult], rank: Rank, model: str = "") -> Figure:
    """The figure of an entry that shows these results of one group."""
    fewest = min(filter(None, (result.thinnest_sample for result in results)), default=0)
    entry["fewest_rows"] = fewest
    tallies = [tally for result in results for tally in result.disclosure.tallies]
    return Figure(entry, rank, fewest, tallies, model=model)


def reported(
    loaded: LoadedPolicy, measures: Sequence[sx.Expr], family: sx.Expr, variable: str = "g"
) -> Finding:
    """The finding of a report that the policy does not have. Raises its errors."""
    binder = loaded.binder()
    line = lower_line(st.Report(tuple(measures), st.Scope((sx.Loop(variable, (family,)),))), binder)
    raise_errors(binder.diagnostics)
    (finding,) = checked(loaded, [line]).findings
    return finding


def allow_last_digits(stated: Json, found: Json) -> None:
    """Let the fraction of a mean of reals be as far from the one found as its value may be."""
    exact = stated.get("exact")
    if exact is None and len(found["exact"] or "") > _LONG_FRACTION:
        found["exact"] = None
    elif exact is not None and found["value"] is not None and are_close(_real(exact), found["value"]):
        found["exact"] = exact


def allow_other_interval(
    stated: Json, found: Json, audit: Audit, comparison: Comparison, is_simulated: bool
) -> None:
    """Let a stated interval differ from the one found, as far as the certificate's methods explain that."""
    ends = ends_of(stated)
    own = ends_of(found)
    slack = _INTERVAL_SLACK * (own[1] - own[0])
    is_near = all(one == other or abs(one - other) <= slack for one, other in zip(ends, own, strict=True))
    holds_value = found["value"] is None or ends[0] - 1e-6 <= found["value"] <= ends[1] + 1e-6
    if audit.methods.has_own_intervals:
        is_allowed = is_near and is_simulated and not comparison.is_same_software
    else:
        has_other_method = (
            audit.loaded.rows.weighting is not None or found.get("possible") or "margin" in found
        )
        is_allowed = is_near or (bool(has_other_method) and holds_value)
    if is_allowed:
        found |= {end: MayDiffer(found[end], _OTHER_INTERVAL) for end in ("low", "high")}


def check_listed(
    path: str,
    stated: Sequence[Json],
    found: Sequence[Json],
    recount: Sequence[sx.Expr],
    audit: Audit,
    comparison: Comparison,
    variable: str = "g",
) -> None:
    """Refute the false figures among those that another release's search listed.

    A group that this release does not list is counted by the measures in `recount`, if there are any.
    """
    own = {(entry["group"], entry.get("measure")): entry for entry in found}
    if found and not stated:
        comparison.refute(path, f"it lists no group, but there are some, such as {found[0]['group']:.100}")
    for index, entry in enumerate(stated):
        again = own.get((entry["group"], entry.get("measure")))
        if again is None and recount:
            family = sx.Braces((parse_expression(entry["group"]),))
            results = [
                result.to_dict() for result in reported(audit.loaded, recount, family, variable).results
            ]
            again = next((one for one in results if one["measure"] == entry.get("measure")), results[0])
        for key in ("value", "group_rows") if again else ():
            assert again is not None
            comparison.compare(entry[key], again[key], f"{path}[{index}].{key}")


def as_stated(result: GroupResult, stated: Json) -> GroupResult:
    """A result of other random draws, with the figures that the certificate states."""
    low, high = ends_of(stated)
    value = None if stated["value"] is None else Fraction(stated["value"])
    rows = stated["rows"] if isinstance(stated["rows"], int) else result.rows
    return replace(
        result,
        value=value,
        low=low,
        high=high,
        rows=rows,
        group_rows=stated["group_rows"],
        verdict=stated["verdict"],
        margin=stated.get("margin"),
    )


def _real(fraction: str) -> float | None:
    numerator, _, denominator = fraction.partition("/")
    try:
        return float(Fraction(int(numerator), int(denominator or 1)))
    except (ValueError, ArithmeticError):
        return None
