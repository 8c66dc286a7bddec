"""Compiled loops for a table's rule lists.

With squared rules and true-or-false bodies a row's MAP score is P / (P + N), where P and N add up
the weights of its rules for and against. The kernels share these words:

pattern   the rows that fire the same rules
cell      the rows that no constraint tells apart
mass      a share of the rows' total weight; `wins` is mass times label
fires     by pattern and rule; the first two rules are the prior's halves, which always fire
is_for    by rule: whether its head is `score` and not `!score`
effects   by constraint and pattern: constraint k is effects_k·outputs + offsets_k <= 0
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled, compiled_with_arrays

PRIOR_RULES = 2
_FIT_STEPS = 15
_DUAL_STEPS = 30
_LOG_WEIGHT_LIMIT = 5.0
_RIDGE = 2e-6
_LEAST_WEIGHT = 1e-3


@compiled
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled_with_arrays
def group_patterns(
    fired_bits: NDArray[np.uint32], rules: int, cell: Indices, cells: int, mass: Floats, wins: Floats
) -> tuple[Flags, Floats, Floats, Indices]:
    """Group the rows by the rules that they fire, given as one bit for each rule.

    Returns `fires`, the mass and the wins by pattern and cell, and each row's pattern.
    """
    pattern_of_bits = np.full(1 << rules, -1, np.int32)
    pattern_of = np.empty(len(fired_bits), np.int64)
    patterns = 0
    for row in range(len(fired_bits)):
        if pattern_of_bits[fired_bits[row]] < 0:
            pattern_of_bits[fired_bits[row]] = patterns
            patterns += 1
        pattern_of[row] = pattern_of_bits[fired_bits[row]]

    fires = np.ones((patterns, PRIOR_RULES + rules), np.bool_)
    for bits in range(len(pattern_of_bits)):
        if pattern_of_bits[bits] >= 0:
            for rule in range(rules):
                fires[pattern_of_bits[bits], PRIOR_RULES + rule] = (bits >> rule) & 1

    pattern_mass = np.zeros((patterns, cells))
    pattern_wins = np.zeros((patterns, cells))
    for row in range(len(fired_bits)):
        pattern_mass[pattern_of[row], cell[row]] += mass[row]
        pattern_wins[pattern_of[row], cell[row]] += wins[row]
    return fires, pattern_mass, pattern_wins, pattern_of


@compiled_with_arrays
def error_channels(
    pattern_of: Indices,
    cell_of: Indices,
    mass: Floats,
    label: Floats,
    errors: Floats,
    emphasis: Floats,
    means: Floats,
) -> NDArray[np.float32]:
    """Four numbers for each row: under each of two emphases e, mass·e and mass·e·(error - mean).

    `errors` are by pattern and cell, at label 0 and at label 1; a label between them interpolates.
    """
    channels = np.empty((len(mass), 4), np.float32)
    for row in range(len(mass)):
        pattern = pattern_of[row]
        cell = cell_of[row]
        error_at_zero = errors[0, pattern, cell]
        error = error_at_zero + label[row] * (errors[1, pattern, cell] - error_at_zero)
        for kind in range(2):
            emphasised_mass = mass[row] * emphasis[kind, pattern, cell]
            channels[row, 2 * kind] = emphasised_mass
            channels[row, 2 * kind + 1] = emphasised_mass * (error - means[kind])
    return channels


@compiled_with_arrays
def histograms(codes: NDArray[np.uint16], rows: Indices, channels: NDArray[np.float32], bins: int) -> Floats:
    """The sum of each of four channels over `rows`, for every bin of every column."""
    sums = np.zeros((bins, 4))
    for row in rows:
        for code in codes[row]:
            for channel in range(4):
                sums[code, channel] += channels[row, channel]
    return sums


@compiled_with_arrays
def fit_weights(
    fires: Flags,
    is_for: Flags,
    mass: Floats,
    target: Floats,
    effects: Floats,
    offsets: Floats,
    stiffness: Floats,
) -> Floats:
    """The weights that minimise this cost, by Levenberg-Marquardt on their logarithms:

    Σ mass·(score - target)² + Σ_k stiffness_k·max(0, effects_k·score + offsets_k)²
    """
    rules = len(is_for)
    logs = np.zeros(rules)
    cost = np.inf
    gradient = np.zeros(rules)
    hessian = np.zeros((rules, rules))
    damping = 1e-3
    new_logs = logs.copy()
    for _ in range(_FIT_STEPS):
        new_cost, new_gradient, new_hessian = _linearise(
            new_logs, fires, is_for, mass, target, effects, offsets, stiffness
        )
        if new_cost < cost:
            has_settled = cost - new_cost < 1e-6
            logs = new_logs
            cost = new_cost
            gradient = new_gradient
            hessian = new_hessian
            damping /= 5
            if has_settled:
                break
        else:
            # The step overshot, so take a shorter one from the same place.
            damping *= 10
        step = _solve(hessian, gradient, damping)
        new_logs = np.empty(rules)
        for rule in range(rules):
            moved = logs[rule] - _clip(step[rule], -1.5, 1.5)
            new_logs[rule] = _clip(moved, -_LOG_WEIGHT_LIMIT, _LOG_WEIGHT_LIMIT)
    return np.exp(logs)


@compiled_with_arrays
def _linearise(
    logs: Floats,
    fires: Flags,
    is_for: Flags,
    mass: Floats,
    target: Floats,
    effects: Floats,
    offsets: Floats,
    stiffness: Floats,
) -> tuple[float, Floats, Floats]:
    """The cost of `fit_weights`, half its gradient, and the lower triangle of its Gauss-Newton matrix.

    For a rule that fires, ∂score / ∂log(weight) = weight·(is_for - score) / (P + N).
    """
    rules = len(logs)
    weights = np.exp(logs)
    cost = 0.0
    gradient = np.zeros(rules)
    hessian = np.zeros((rules, rules))
    excess = offsets.copy()
    excess_slopes = np.zeros((len(offsets), rules))
    # Scratch: the rules that one pattern fires, and its score's slope in each.
    fired = np.zeros(rules, np.int64)
    slopes = np.zeros(rules)
    for pattern in range(len(mass)):
        score, total, count = _score_pattern(fires, pattern, is_for, weights, fired)
        residual = score - target[pattern]
        cost += mass[pattern] * residual**2
        for a in range(count):
            rule = fired[a]
            slopes[a] = weights[rule] * (is_for[rule] - score) / total
            gradient[rule] += mass[pattern] * residual * slopes[a]
            for b in range(a + 1):
                hessian[rule, fired[b]] += mass[pattern] * slopes[a] * slopes[b]
        for k in range(len(offsets)):
            excess[k] += effects[k, pattern] * score
            for a in range(count):
                excess_slopes[k, fired[a]] += effects[k, pattern] * slopes[a]

    for k in range(len(offsets)):
        if excess[k] > 0:
            cost += stiffness[k] * excess[k] ** 2
            for a in range(rules):
                gradient[a] += stiffness[k] * excess[k] * excess_slopes[k, a]
                for b in range(a + 1):
                    hessian[a, b] += stiffness[k] * excess_slopes[k, a] * excess_slopes[k, b]

    # Scaling all weights alike changes no score, so without a ridge the matrix is singular.
    for rule in range(rules):
        cost += _RIDGE * logs[rule] ** 2
        gradient[rule] += _RIDGE * logs[rule]
        hessian[rule, rule] += _RIDGE
    return cost, gradient, hessian


@compiled
def _score_pattern(
    fires: Flags, pattern: int, is_for: Flags, weights: Floats, fired: Indices
) -> tuple[float, float, int]:
    """A pattern's score P / (P + N), its P + N, and how many rules it fires, which go into `fired`."""
    weight_for = 0.0
    total = 0.0
    count = 0
    for rule in range(len(weights)):
        if fires[pattern, rule]:
            weight_for += weights[rule] * is_for[rule]
            total += weights[rule]
            fired[count] = rule
            count += 1
    return weight_for / total, total, count


@compiled_with_arrays
def fit_margins(
    fires: Flags, is_for: Flags, reward: Floats, regret: Floats, ridge: float
) -> tuple[Floats, float]:
    """Logistic regression on m = P - N, which is all that decisions depend on: the weights, and the loss

    Σ reward·log(1 + exp(-m)) + regret·log(1 + exp(m)) + ridge·Σ weight² / 2

    By Newton's method, with the first weight as a free intercept and the rules' weights kept positive.
    """
    rules = len(is_for)
    signs = 2.0 * is_for - 1
    weights = np.zeros(rules)
    fired = np.zeros(rules, np.int64)
    loss = 0.0
    for _ in range(_FIT_STEPS):
        loss, gradient, hessian = _logistic_derivatives(weights, fires, signs, reward, regret, ridge, fired)
        for rule in range(PRIOR_RULES, rules):
            if weights[rule] == _LEAST_WEIGHT and gradient[rule] > 0:
                # Pin a weight that presses against its bound, so that the others move without it.
                hessian[rule, rule] += 1e9
        step = _solve(hessian, gradient, 0.0)
        largest_move = 0.0
        for rule in range(rules):
            moved = weights[rule] - _clip(step[rule], -2.0, 2.0)
            if rule >= PRIOR_RULES:
                moved = max(moved, _LEAST_WEIGHT)
            largest_move = max(largest_move, abs(moved - weights[rule]))
            weights[rule] = moved
        if largest_move < 0.02:
            break
    # The intercept becomes the difference of the prior's two positive halves.
    intercept = weights[0]
    weights[0] = 1 + max(intercept, 0.0)
    weights[1] = 1 + max(-intercept, 0.0)
    return weights, loss


@compiled_with_arrays
def _logistic_derivatives(
    weights: Floats, fires: Flags, signs: Floats, reward: Floats, regret: Floats, ridge: float, fired: Indices
) -> tuple[float, Floats, Floats]:
    """The loss of `fit_margins`, its gradient, and its Hessian's lower triangle. `fired` is scratch."""
    rules = len(weights)
    loss = ridge * (weights * weights).sum() / 2
    gradient = ridge * weights
    hessian = ridge * np.eye(rules)
    for pattern in range(len(reward)):
        margin = 0.0
        count = 0
        for rule in range(rules):
            # Rule 0 is the intercept, and stands for both halves of the prior.
            if fires[pattern, rule] and rule != 1:
                margin += signs[rule] * weights[rule]
                fired[count] = rule
                count += 1
        chance = 1 / (1 + np.exp(-margin))
        stake = reward[pattern] + regret[pattern]
        loss += regret[pattern] * margin - stake * np.log(chance)
        for a in range(count):
            rule = fired[a]
            gradient[rule] += signs[rule] * (stake * chance - reward[pattern])
            for b in range(a + 1):
                other = fired[b]
                hessian[rule, other] += signs[rule] * signs[other] * stake * chance * (1 - chance)
    return loss, gradient, hessian


@compiled_with_arrays
def _solve(lower: Floats, right: Floats, damping: float) -> Floats:
    """x with (H + damping·diag H)·x = right, by Cholesky's method on the lower triangle of H."""
    size = len(right)
    factor = lower.copy()
    x = right.copy()
    for i in range(size):
        # Row i of the factor L, and with it of the solution of L·y = right.
        factor[i, i] *= 1 + damping
        for j in range(i + 1):
            for k in range(j):
                factor[i, j] -= factor[i, k] * factor[j, k]
            if i == j:
                factor[i, j] = np.sqrt(max(factor[i, j], 1e-18))
            else:
                factor[i, j] /= factor[j, j]
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] /= factor[i, i]
    # Then Lᵀ·x = y, from the last row up.
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            x[i] -= factor[k, i] * x[k]
        x[i] /= factor[i, i]
    return x


@compiled_with_arrays
def sweep_weights(
    weights: Floats,
    fires: Flags,
    is_for: Flags,
    gain: Floats,
    effects: Floats,
    offsets: Floats,
    penalty: Floats,
    least_gain: float,
) -> None:
    """Move one weight at a time, in place, to where the patterns' 0/1 decisions d are worth most:

    Σ gain·d - Σ_k penalty_k·max(0, effects_k·d + offsets_k)

    A pattern is accepted when its margin P - N is at least 0. A move must earn `least_gain`.
    """
    rules = len(weights)
    signs = 2.0 * is_for - 1
    margin = np.zeros(len(gain))
    for pattern in range(len(gain)):
        for rule in range(rules):
            margin[pattern] += fires[pattern, rule] * (signs[rule] * weights[rule])

    idle_turns = 0
    for turn in range(4 * rules):
        rule = turn % rules
        members = np.flatnonzero(fires[:, rule])
        best_weight = _best_weight(
            weights[rule], signs[rule], fires[:, rule], members, margin,
            gain, effects, offsets, penalty, least_gain,
        )  # fmt: skip
        if best_weight == weights[rule]:
            idle_turns += 1
        else:
            idle_turns = 0
        for member in members:
            margin[member] += signs[rule] * (best_weight - weights[rule])
        weights[rule] = best_weight
        if idle_turns == rules:
            return


@compiled_with_arrays
def _best_weight(
    weight: float,
    sign: float,
    is_member: Flags,
    members: Indices,
    margin: Floats,
    gain: Floats,
    effects: Floats,
    offsets: Floats,
    penalty: Floats,
    least_gain: float,
) -> float:
    """The best weight for one rule, which the patterns in `members` fire, with the others held still.

    A member's decision flips where its margin passes 0, so one weight between each two flips is tried.
    """
    flips_at = weight - sign * margin[members]
    order = np.argsort(flips_at)

    # The sums as they are now, and as they are below every flip, where the walk starts.
    gain_now = 0.0
    excess_now = offsets.copy()
    total_gain = 0.0
    excess = offsets.copy()
    for pattern in range(len(gain)):
        is_accepted = margin[pattern] >= 0
        starts_accepted = is_accepted
        if is_member[pattern]:
            starts_accepted = sign < 0
        gain_now += gain[pattern] * is_accepted
        total_gain += gain[pattern] * starts_accepted
        for k in range(len(offsets)):
            excess_now[k] += effects[k, pattern] * is_accepted
            excess[k] += effects[k, pattern] * starts_accepted

    best_worth = gain_now - _total_penalty(excess_now, penalty) + least_gain
    best_weight = weight
    low = 0.0
    for member in order:
        high = flips_at[member]
        if _is_wide(low, high) and total_gain - _total_penalty(excess, penalty) > best_worth:
            best_worth = total_gain - _total_penalty(excess, penalty)
            best_weight = (low + high) / 2
        pattern = members[member]
        total_gain += sign * gain[pattern]
        for k in range(len(offsets)):
            excess[k] += sign * effects[k, pattern]
        low = max(high, 0.0)

    # Past the last flip, any weight decides alike.
    high = 1.5 * low + 1
    if total_gain - _total_penalty(excess, penalty) > best_worth:
        best_weight = (low + high) / 2
    return best_weight


@compiled
def _is_wide(low: float, high: float) -> bool:
    """Whether a weight between these is positive, and would stay between them when rounded."""
    return high - low > 1e-3 * high > 0


@compiled_with_arrays
def _total_penalty(excess: Floats, penalty: Floats) -> float:
    total = 0.0
    for k in range(len(penalty)):
        total += penalty[k] * max(excess[k], 0.0)
    return total


@compiled_with_arrays
def joint_scores(
    scores: Floats, fired_weight: Floats, mass: Floats, slopes: Floats, offsets: Floats, ceiling: Floats
) -> Floats:
    """The scores z, by pattern and cell, that inference gives under Σ mass·slopes_k·z + offsets_k <= 0.

    By coordinate ascent on the Lagrange multipliers μ, each from 0 to its `ceiling`, with

    z = clip(score - Σ_k μ_k·slopes_k / (2·fired_weight), 0, 1)
    """
    multipliers = np.zeros(len(offsets))
    # Σ_k μ_k·slopes_k, by cell.
    push = np.zeros(mass.shape[1])
    joint = np.empty(mass.shape)
    for _ in range(_DUAL_STEPS):
        largest_move = 0.0
        for k in range(len(offsets)):
            excess = offsets[k]
            # How fast the excess falls as μ_k grows, if no score is clipped.
            curvature = 1e-300
            for pattern in range(len(scores)):
                resistance = 2 * fired_weight[pattern]
                for cell in range(len(push)):
                    joint[pattern, cell] = _clip(scores[pattern] - push[cell] / resistance, 0.0, 1.0)
                    excess += mass[pattern, cell] * slopes[k, cell] * joint[pattern, cell]
                    curvature += mass[pattern, cell] * slopes[k, cell] ** 2 / resistance
            change = _clip(multipliers[k] + excess / curvature, 0.0, ceiling[k]) - multipliers[k]
            multipliers[k] += change
            largest_move = max(largest_move, abs(change * curvature))
            for cell in range(len(push)):
                push[cell] += change * slopes[k, cell]
        if largest_move < 1e-5:
            break
    return joint
