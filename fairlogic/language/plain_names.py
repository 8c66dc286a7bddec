"""Plain names for the measures of the lending and pay policies, and for rates of named groups."""

from __future__ import annotations

from dataclasses import dataclass

from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.language.program import Program

# The definitions of the pay policies. A name has its plain words only while it is defined like this.
_PAY_GAPS = {
    "mean_gap": ("mean", "1 - mean(x given women) / mean(x given men)"),
    "median_gap": ("median", "1 - median(x given women) / median(x given men)"),
}
# The measures of `fair-lending` against its one reference, which need not be named in every heading.
_LENDING = {
    "shortfall": ("Approvals short of the reference's rate", None, "people"),
    "p_value": (
        "Chance of such a gap (p-value)",
        "the chance of so large a gap by luck alone",
        "probability",
    ),
    "smd": ("Gap in mean score, in standard deviations", None, None),
}
_BONUS_GAPS = {"mean_bonus_gap": "mean", "median_bonus_gap": "median"}
_BASIC_PAY = "pay - default(variable_pay, 0)"
_CONTROLLED_PAY_GAP = "1 - exp(adjusted_gap(log(pay), women, men, controls))"


@dataclass(frozen=True)
class PlainName:
    """A column's heading, the words for a sentence if it has any, and the unit of its values."""

    heading: str
    description: str | None = None
    unit: str | None = None


def plain_name(measure: sx.Expr, program: Program) -> PlainName | None:
    """The measure's name, if it is one of those known here."""
    if show(measure) == _CONTROLLED_PAY_GAP:
        return PlainName("Pay gap, with the controls held equal", unit="share")
    if isinstance(measure, sx.Name) and measure.name in _BONUS_GAPS:
        return PlainName(f"Gap in {_BONUS_GAPS[measure.name]} bonus, among those who got one", unit="share")
    if not isinstance(measure, sx.Call):
        return None
    let = program.definitions.get((measure.function, len(measure.arguments)))
    match measure:
        case sx.Call(name, (amount,), None) if let and name in _PAY_GAPS and (pay := _pay_name(amount)):
            body = show(let.body).replace("!counts_as_woman", "men").replace("counts_as_woman", "women")
            return _pay_gap(name, pay) if body == _PAY_GAPS[name][1] else None
        case _ if let:
            return None
        case sx.Call("abs", (inner,), None) if plain := plain_name(inner, program):
            return PlainName(f"{plain.heading}, in either direction", unit=plain.unit)
        case sx.Call("ratio" | "gap" as name, (group, reference), None):
            return _against_reference(name, group, reference, program)
        case sx.Call(name, (sx.Name(group), sx.Name("reference")), None) if (
            name in _LENDING and len(group) == 1
        ):
            return PlainName(*_LENDING[name])
        case sx.Call("share", (sx.Name(group),), None) if (group, 0) in program.definitions:
            return PlainName(f"Share of {group.replace('_', ' ')}", unit="share")
        case sx.Call("rate", (sx.Compare((amount, zero), (">",)),), sx.Name(group)) if (
            (pay := _pay_name(amount)) and zero == sx.number(0) and (group, 0) in program.definitions
        ):
            return PlainName(f"{group.capitalize()} with {pay}", unit="share")
    return None


def groups_present(condition: sx.Expr) -> list[str]:
    """The named groups of a condition such as `count(women) > 0 & count(men) > 0`, and none of any other."""
    names = []
    for test in sx.conjuncts(condition):
        match test:
            case sx.Compare((sx.Call("count", (sx.Name(name),), None), zero), (">",)) if (
                zero == sx.number(0) and len(name) > 1
            ):
                names.append(name)
            case _:
                return []
    return names


def _pay_name(amount: sx.Expr) -> str | None:
    match amount:
        case sx.Name(name):
            return name.replace("_", " ")
        case sx.Call("default", (sx.Name("variable_pay" | "bonus") as named, sx.Number(0))):
            return _pay_name(named)
    return "basic pay" if show(amount) == _BASIC_PAY else None


def _pay_gap(name: str, pay: str) -> PlainName:
    average, _ = _PAY_GAPS[name]
    description = f"the gap between men's and women's {average} {pay}, as a share of men's,"
    return PlainName(f"Gap in {average} {pay}", description, "share")


def _against_reference(name: str, group: sx.Expr, reference: sx.Expr, program: Program) -> PlainName:
    is_variable = isinstance(group, sx.Name) and (group.name, 0) not in program.definitions
    if isinstance(reference, sx.Name) and (let := program.definitions.get((reference.name, 0))):
        reference = let.body
    relation = "divided by" if name == "ratio" else "less"
    match reference:
        case sx.Compare((sx.Name(attribute), sx.Text(value)), ("==",)):
            others = f"those whose {attribute} is {value}"
        case _:
            others = f"the group {show(reference)}"
    description = f"the rate of favourable decisions, {relation} that of {others},"
    heading = "Ratio of selection rates" if name == "ratio" else "Gap in selection rates"
    if is_variable:
        return PlainName(heading, description)
    return PlainName(
        f"{heading}, {show(group)} to {show(reference)}", f"for the group {show(group)}, {description}"
    )
