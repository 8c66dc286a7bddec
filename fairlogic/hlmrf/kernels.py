"""The compiled loops of consensus ADMM. Pure functions over arrays, but for their named outputs.

The problem is to minimise Σ_i f_i(z_i) + Σ_j g_j(a_j·z + c_j), where f_i holds a variable's bounds
and its own terms. Each term's local copies of z differ from the consensus only along a_j, so one
multiplier y_j stands for them all. Every g_j has the conjugate y²·softness/2 on floor..ceiling:

    linear hinge    0..w        softness 0          s <= 0    0..inf       softness 0
    squared hinge   0..inf      softness 1/(2w)     s = 0     -inf..inf    softness 0

A hinge that stands for its mirror image too has the floor -ceiling.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.hlmrf.unary import FLAT, Unary
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled

# Adding a plain 1 to an unsigned index would lose its type.
_ONE = np.uint64(1)
_TWO = np.uint64(2)
_NEWTON_STEPS = 60
# A slack this near 0 counts as met.
_SETTLED = 1e-12


class Terms(NamedTuple):
    """Coupling terms, with A in compressed rows. Unsigned indices spare numba its checks for negatives."""

    starts: NDArray[np.uint32]
    variables: NDArray[np.uint32]
    coefficients: Floats
    offset: Floats
    floor: Floats
    ceiling: Floats
    softness: Floats


@compiled
def _minimiser(unary: Unary, i: int, curvature: float, slope: float) -> tuple[float, float]:
    """The least z that minimises f_i(z) + curvature·z²/2 + slope·z, and how fast it falls as slope rises."""
    curvature += unary.curvature[i]
    slope += unary.slope[i]
    # Find the piece start..end in which the derivative reaches 0.
    start = 0.0
    end = 1.0
    for kink in range(unary.first_kink[i], unary.first_kink[i + 1]):
        if curvature * unary.kink_at[kink] + slope >= 0:
            end = unary.kink_at[kink]
            break
        start = unary.kink_at[kink]
        curvature += unary.kink_curvature[kink]
        slope += unary.kink_slope[kink]
    flat = FLAT * unary.stiffness[i]
    if curvature > flat:
        best = min(max(-slope / curvature, start), end)
    elif slope >= -flat:
        best = start
    else:
        best = end
    is_free = max(start, unary.lower[i]) < best < min(end, unary.upper[i])
    give = 1 / curvature if is_free else 0.0
    return float(min(max(best, unary.lower[i]), unary.upper[i])), give


class Side(NamedTuple):
    """The iterates of z or of y, and the weight of each entry in ADMM's own norm."""

    anchor: Floats
    state: Floats
    result: Floats
    step: Floats


@compiled
def add_forces(terms: Terms, y: Floats, force: Floats) -> None:
    """force += Aᵀy."""
    for j in range(len(y)):
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            force[terms.variables[entry]] += terms.coefficients[entry] * y[j]


@compiled
def settle_rows(
    unary: Unary, rows: Terms, multipliers: Floats, z: Side, forces: Floats, first: int, last: int
) -> None:
    """Make the coming z' meet each of `rows` exactly. They are hard, and no two share a variable.

    a·z'(μ) + c falls as the row's multiplier μ rises, piecewise linearly, so Newton's method from the
    last μ, kept inside a bracket, finds its zero in a step or two. Adds a·μ to `forces`.
    """
    for j in range(first, last):
        multiplier = multipliers[j]
        low = -np.inf
        high = np.inf
        stride = 1.0
        for _ in range(_NEWTON_STEPS):
            slack = rows.offset[j]
            # How fast the slack falls as μ rises, and how fast it would if nothing held the variables.
            give = 0.0
            most_give = 0.0
            for entry in range(rows.starts[j], rows.starts[j + 1]):
                i = rows.variables[entry]
                a = rows.coefficients[entry]
                slope = a * multiplier - z.step[i] * z.state[i]
                for part in range(len(forces)):
                    slope += forces[part, i]
                value, variable_give = _minimiser(unary, i, z.step[i], slope)
                slack += a * value
                give += a * a * variable_give
                most_give += a * a / z.step[i]
            if abs(slack) <= _SETTLED or (slack < 0 and multiplier <= rows.floor[j]):
                break
            if slack > 0:
                low = multiplier
            else:
                high = multiplier
            if give <= 0:
                # A flat piece gives Newton no slope, so cross it in growing strides.
                stride *= 8
                give = most_give / stride
            guess = max(multiplier + slack / give, rows.floor[j])
            if not low < guess < high:
                guess = (low + high) / 2
            if not low < guess < high:
                break
            multiplier = guess
        multipliers[j] = multiplier
        for entry in range(rows.starts[j], rows.starts[j + 1]):
            forces[0, rows.variables[entry]] += rows.coefficients[entry] * multiplier


@compiled
def disjoint_rows(unary: Unary, terms: Terms, order: Indices, is_taken: Flags, is_chosen: Flags) -> None:
    """Choose from `order`, greedily, rows that share no variable and that the bounds leave room to meet."""
    for j in order:
        least = most = terms.offset[j]
        is_free = True
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            i = terms.variables[entry]
            a = terms.coefficients[entry]
            least += min(a * unary.lower[i], a * unary.upper[i])
            most += max(a * unary.lower[i], a * unary.upper[i])
            is_free = is_free and not is_taken[i]
        is_chosen[j] = is_free and least < -_SETTLED and most > _SETTLED
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            is_taken[terms.variables[entry]] |= is_chosen[j]


@compiled
def update_variables(
    unary: Unary, z: Side, forces: Floats, reflected: Floats, keep: float, first: int, last: int
) -> float:
    """z' = argmin f_i(x) + (Aᵀy)_i·x + step_i·(x - z_i)²/2, where Aᵀy is the sum of the rows of `forces`.

    Halpern's acceleration then keeps a share of the reflection 2z' - z, and takes the rest from the
    anchor. Clears `forces`, and returns the squared length of the step.
    """
    move = 0.0
    for i in range(np.uint64(first), np.uint64(last)):
        force = 0.0
        for part in range(len(forces)):
            force += forces[part, i]
            forces[part, i] = 0.0
        old = z.state[i]
        step = z.step[i]
        new = _minimiser(unary, i, step, force - step * old)[0]
        z.result[i] = new
        reflected[i] = 2 * new - old
        z.state[i] = keep * (2 * new - old) + (1 - keep) * z.anchor[i]
        move += step * (new - old) ** 2
    return move


@compiled
def update_terms(
    terms: Terms,
    y: Side,
    force: Floats,
    reflected: Floats,
    keep: float,
    first: int,
    last: int,
    is_noted: bool,
) -> float:
    """y' = clip((y + step·(A(2z' - z) + c)) / (1 + step·softness), floor, ceiling), then Halpern's mix.

    Adds Aᵀy to `force`. Only if `is_noted` is y' kept, and the squared length of the step returned.
    """
    move = 0.0
    variables = terms.variables
    coefficients = terms.coefficients
    for j in range(np.uint64(first), np.uint64(last)):
        start = np.uint64(terms.starts[j])
        end = np.uint64(terms.starts[j + _ONE])
        # Every term has two entries or more, and most have just two: those need no loop.
        i = variables[start]
        k = variables[start + _ONE]
        a = coefficients[start]
        b = coefficients[start + _ONE]
        slack = terms.offset[j] + a * reflected[i] + b * reflected[k]
        entry = start + _TWO
        while entry < end:
            slack += coefficients[entry] * reflected[variables[entry]]
            entry += _ONE
        old = y.state[j]
        step = y.step[j]
        unclipped = (old + step * slack) / (1 + step * terms.softness[j])
        new = min(max(unclipped, terms.floor[j]), terms.ceiling[j])
        multiplier = keep * (2 * new - old) + (1 - keep) * y.anchor[j]
        y.state[j] = multiplier
        force[i] += a * multiplier
        force[k] += b * multiplier
        while entry > start + _TWO:
            entry -= _ONE
            force[variables[entry]] += coefficients[entry] * multiplier
        if is_noted:
            y.result[j] = new
            move += (new - old) ** 2 / step
    return move


@compiled
def iterate(
    unary: Unary,
    terms: Terms,
    rows: Terms,
    multipliers: Floats,
    z: Side,
    y: Side,
    forces: Floats,
    reflected: Floats,
    first: int,
    count: int,
) -> float:
    """Iterations `first` … `first + count - 1` since the anchor. Returns the last step's squared length."""
    move = 0.0
    for k in range(first, first + count):
        keep = (k + 1) / (k + 2)
        is_last = k == first + count - 1
        settle_rows(unary, rows, multipliers, z, forces, 0, len(multipliers))
        move = update_variables(unary, z, forces, reflected, keep, 0, len(z.state))
        move += update_terms(terms, y, forces[0], reflected, keep, 0, len(y.state), is_last)
    return move


@compiled
def optimality(
    unary: Unary, terms: Terms, z: Floats, y: Floats, force: Floats, slacks: Floats
) -> tuple[float, float, float]:
    """The duality gap, the cost Σ f_i(z_i) - f_i(0) + Σ g_j, and the worst miss of a hard constraint.

    The gap bounds how far the cost is above the optimum. It is a sum of parts that are each at
    least 0: g_j(s_j) + g_j*(y_j) - y_j·s_j for a term, and for a variable, how much lower
    f_i(x) + (Aᵀy)_i·x could be at its best x. Aᵀy is added to `force`, which starts at 0, and each s_j
    is put in `slacks`.
    """
    gap = cost = miss = 0.0
    for j in range(len(y)):
        slack = terms.offset[j]
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            slack += terms.coefficients[entry] * z[terms.variables[entry]]
            force[terms.variables[entry]] += terms.coefficients[entry] * y[j]
        slacks[j] = slack
        term_cost = 0.0
        hinge = abs(slack) if terms.floor[j] < 0 else max(slack, 0.0)
        if terms.softness[j] > 0:
            term_cost = hinge * hinge / (2 * terms.softness[j])
        elif terms.ceiling[j] < np.inf:
            term_cost = terms.ceiling[j] * hinge
        else:
            miss = max(miss, hinge)
        cost += term_cost
        gap += abs(term_cost + y[j] * y[j] * terms.softness[j] / 2 - y[j] * slack)
    for i in range(len(z)):
        best = _minimiser(unary, i, 0.0, force[i])[0]
        gap += abs(_rise(unary, i, best, z[i]) + force[i] * (z[i] - best))
        cost += _rise(unary, i, 0.0, z[i])
    return gap, cost, miss


@compiled
def _rise(unary: Unary, i: int, start: float, end: float) -> float:
    """f_i(end) - f_i(start)."""
    rise = (end - start) * (unary.curvature[i] * (end + start) / 2 + unary.slope[i])
    for kink in range(unary.first_kink[i], unary.first_kink[i + 1]):
        low = max(start, unary.kink_at[kink])
        high = max(end, unary.kink_at[kink])
        rise += (high - low) * (unary.kink_curvature[kink] * (high + low) / 2 + unary.kink_slope[kink])
    return float(rise)


@compiled
def step_sizes(terms: Terms, penalty: Floats, stiffness: Floats, pull: Floats, step: Floats) -> None:
    """The copy of z_i in term j has ADMM's penalty r_j·|a_ji|, which gives

        pull_i = Σ_j r_j·|a_ji|        step_j = r_j / Σ_i |a_ji|

    r_j is `penalty`, or where that is 0 (a constraint), half the weight that it holds back.
    `stiffness` starts as each variable's own weight, and `pull` at 0.
    """
    for j in range(len(step)):
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            stiffness[terms.variables[entry]] += penalty[j] * abs(terms.coefficients[entry])
    stiffest = 0.0
    for weight in stiffness:
        stiffest = max(stiffest, weight)
    for j in range(len(step)):
        size = held = 0.0
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            size += abs(terms.coefficients[entry])
            held += stiffness[terms.variables[entry]]
        if penalty[j] > 0:
            term_penalty = penalty[j]
        elif held > 0:
            term_penalty = held / (2 * size)
        elif stiffest > 0:
            term_penalty = stiffest / (2 * size)
        else:
            term_penalty = 1.0 / (2 * size)
        step[j] = term_penalty / size
        for entry in range(terms.starts[j], terms.starts[j + 1]):
            pull[terms.variables[entry]] += term_penalty * abs(terms.coefficients[entry])


@compiled
def any_violated(
    starts: Indices, variables: Indices, coefficients: Floats, offset: Floats, rows: Indices, z: Floats
) -> bool:
    """Whether a_j·z + c_j > 0 for some j among `rows`."""
    for j in rows:
        slack = offset[j]
        for entry in range(starts[j], starts[j + 1]):
            slack += coefficients[entry] * z[variables[entry]]
        if slack > 0:
            return True
    return False


@compiled
def travelled(side: Side, is_inverse: bool) -> tuple[float, float]:
    """From the anchor to the result: the length in ADMM's norm, and the largest change of one entry."""
    total = largest = 0.0
    for i in range(len(side.step)):
        change = side.result[i] - side.anchor[i]
        total += change * change / side.step[i] if is_inverse else change * change * side.step[i]
        largest = max(largest, abs(change))
    return np.sqrt(total), largest
