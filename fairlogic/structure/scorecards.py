"""Compiled loops for a table's rule lists.

With squared rules and true-or-false bodies a row's MAP score is P / (P + N), where P and N add up
the weights of its rules for and against. Rows that fire the same rules form one pattern. In
`fires`, the first two columns are the prior's two halves, which fire for every pattern.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_with_arrays

_FIT_STEPS, _LOG_WEIGHT_LIMIT, _RIDGE = 15, 5.0, 2e-6
_MARGIN_RIDGE, _LEAST_WEIGHT = 1e-4, 1e-3


@compiled_with_arrays
def patterns(
    codes: NDArray[np.uint32], rules: int, cell: Indices, cells: int, mass: Floats, wins: Floats
) -> tuple[Flags, Floats, Floats, Indices]:
    """From each row's bits of fired rules: `fires`, mass and wins by pattern and cell, and its pattern."""
    index, pattern_of, found = np.full(1 << rules, -1, np.int32), np.empty(len(codes), np.int64), 0
    for row in range(len(codes)):
        if index[codes[row]] < 0:
            index[codes[row]] = found
            found += 1
        pattern_of[row] = index[codes[row]]
    fires, masses, winnings = (
        np.ones((found, rules + 2), np.bool_),
        np.zeros((found, cells)),
        np.zeros((found, cells)),
    )
    for code in range(len(index)):
        for rule in range(rules if index[code] >= 0 else 0):
            fires[index[code], rule + 2] = (code >> rule) & 1
    for row in range(len(codes)):
        masses[pattern_of[row], cell[row]] += mass[row]
        winnings[pattern_of[row], cell[row]] += wins[row]
    return fires, masses, winnings, pattern_of


@compiled_with_arrays
def error_channels(
    pattern_of: Indices,
    cell: Indices,
    mass: Floats,
    label: Floats,
    errors: Floats,
    emphasis: Floats,
    means: Floats,
) -> NDArray[np.float32]:
    """Each row's mass and centred error, under each of two emphases. `errors` are at label 0 and at 1."""
    channels = np.empty((len(mass), 4), np.float32)
    for row in range(len(mass)):
        p, c = pattern_of[row], cell[row]
        error = errors[0, p, c] + label[row] * (errors[1, p, c] - errors[0, p, c])
        for kind in range(2):
            channels[row, 2 * kind] = mass[row] * emphasis[kind, p, c]
            channels[row, 2 * kind + 1] = mass[row] * emphasis[kind, p, c] * (error - means[kind])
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
    limits: Floats,
    offsets: Floats,
    stiffness: Floats,
) -> Floats:
    """Levenberg-Marquardt on the weights' logarithms, for

    Σ mass·(score - target)² + Σ_k stiffness_k·max(0, limits_k·score + offsets_k)²
    """
    size = len(is_for)
    logs, damping, cost = np.zeros(size), 1e-3, np.inf
    trial, hessian, gradient = logs.copy(), np.zeros((size, size)), np.zeros(size)
    for _ in range(_FIT_STEPS):
        new_cost, new_gradient, new_hessian = _linearised(
            trial, fires, is_for, mass, target, limits, offsets, stiffness
        )
        if new_cost < cost:
            has_settled = cost - new_cost < 1e-6
            logs, cost, gradient, hessian, damping = trial, new_cost, new_gradient, new_hessian, damping / 5
            if has_settled:
                break
        else:
            damping *= 10
        step, trial = _solved(hessian, gradient, damping), logs.copy()
        for rule in range(size):
            trial[rule] = min(
                max(logs[rule] - min(max(step[rule], -1.5), 1.5), -_LOG_WEIGHT_LIMIT), _LOG_WEIGHT_LIMIT
            )
    for rule in range(size):
        logs[rule] = np.exp(logs[rule])
    return logs


@compiled_with_arrays
def _linearised(
    logs: Floats,
    fires: Flags,
    is_for: Flags,
    mass: Floats,
    target: Floats,
    limits: Floats,
    offsets: Floats,
    stiffness: Floats,
) -> tuple[float, Floats, Floats]:
    """The cost, half its gradient, and the lower triangle of its Gauss-Newton matrix."""
    size, weights = len(logs), np.exp(logs)
    cost, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    excess, excess_slopes = offsets.copy(), np.zeros((len(offsets), size))
    slopes, active = np.zeros(size), np.zeros(size, np.int64)
    for pattern in range(len(mass)):
        pro = total = 0.0
        count = 0
        for rule in range(size):
            if fires[pattern, rule]:
                pro, total, active[count] = pro + weights[rule] * is_for[rule], total + weights[rule], rule
                count += 1
        score = pro / total
        cost += mass[pattern] * (score - target[pattern]) ** 2
        for a in range(count):
            rule = active[a]
            slopes[a] = weights[rule] * (is_for[rule] - score) / total
            gradient[rule] += mass[pattern] * (score - target[pattern]) * slopes[a]
            for b in range(a + 1):
                hessian[rule, active[b]] += mass[pattern] * slopes[a] * slopes[b]
        for k in range(len(offsets)):
            excess[k] += limits[k, pattern] * score
            for a in range(count):
                excess_slopes[k, active[a]] += limits[k, pattern] * slopes[a]
    for k in range(len(offsets)):
        cost += stiffness[k] * max(excess[k], 0.0) ** 2
        for a in range(size if excess[k] > 0 else 0):
            gradient[a] += stiffness[k] * excess[k] * excess_slopes[k, a]
            for b in range(a + 1):
                hessian[a, b] += stiffness[k] * excess_slopes[k, a] * excess_slopes[k, b]
    for rule in range(size):
        cost += _RIDGE * logs[rule] ** 2
        gradient[rule] += _RIDGE * logs[rule]
        hessian[rule, rule] += _RIDGE
    return cost, gradient, hessian


@compiled_with_arrays
def fit_margins(fires: Flags, is_for: Flags, reward: Floats, regret: Floats) -> tuple[Floats, float]:
    """Logistic regression on m = P - N, which is all that decisions depend on. Also gives the loss,

    Σ reward·log(1 + exp(-m)) + regret·log(1 + exp(m))

    By Newton's method, with the first column as a free intercept and the rules' weights kept positive.
    """
    size, loss = len(is_for), 0.0
    weights, active, signs = np.zeros(size), np.zeros(size, np.int64), 2.0 * is_for - 1
    for _ in range(_FIT_STEPS):
        gradient, hessian, loss = _MARGIN_RIDGE * weights, _MARGIN_RIDGE * np.eye(size), 0.0
        for pattern in range(len(reward)):
            margin, count = 0.0, 0
            for rule in range(size):
                if fires[pattern, rule] and rule != 1:
                    margin, active[count] = margin + signs[rule] * weights[rule], rule
                    count += 1
            chance, both = 1 / (1 + np.exp(-margin)), reward[pattern] + regret[pattern]
            loss += regret[pattern] * margin - both * np.log(chance)
            for a in range(count):
                gradient[active[a]] += signs[active[a]] * (both * chance - reward[pattern])
                for b in range(a + 1):
                    hessian[active[a], active[b]] += (
                        signs[active[a]] * signs[active[b]] * both * chance * (1 - chance)
                    )
        for rule in range(2, size):
            if weights[rule] == _LEAST_WEIGHT and gradient[rule] > 0:
                hessian[rule, rule] += 1e9
        step, largest = _solved(hessian, gradient, 0.0), 0.0
        for rule in range(size):
            moved = weights[rule] - min(max(step[rule], -2.0), 2.0)
            moved = max(moved, _LEAST_WEIGHT) if rule > 1 else moved
            largest, weights[rule] = max(largest, abs(moved - weights[rule])), moved
        if largest < 0.02:
            break
    weights[0], weights[1] = 1 + max(weights[0], 0.0), 1 + max(-weights[0], 0.0)
    return weights, loss


@compiled_with_arrays
def _solved(lower: Floats, right: Floats, damping: float) -> Floats:
    """x with (H + damping·diag H)·x = right, by Cholesky's method on the lower triangle of H."""
    size, factor, x = len(right), lower.copy(), right.copy()
    for i in range(size):
        factor[i, i] *= 1 + damping
        for j in range(i + 1):
            for k in range(j):
                factor[i, j] -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(max(factor[i, j], 1e-18)) if i == j else factor[i, j] / factor[j, j]
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] /= factor[i, i]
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
    limits: Floats,
    offsets: Floats,
    price: Floats,
    least_gain: float,
) -> None:
    """Move one weight at a time to where Σ gain·d - Σ_k price_k·max(0, limits_k·d + offsets_k) is largest.

    d is the patterns' 0/1 decisions, P >= N. They change only where a pattern's P - N passes 0, so
    each such place is tried, in order. A move must earn `least_gain`.
    """
    size, margin = len(weights), np.zeros(len(gain))
    for pattern in range(len(gain)):
        for rule in range(size):
            margin[pattern] += fires[pattern, rule] * (weights[rule] if is_for[rule] else -weights[rule])
    idle = 0
    for turn in range(4 * size):
        rule = turn % size
        sign, members = 1.0 if is_for[rule] else -1.0, np.flatnonzero(fires[:, rule])
        # Each member changes its decision when the weight passes its place.
        places = weights[rule] - sign * margin[members]
        order, excess, now = np.argsort(places), offsets.copy(), offsets.copy()
        total = total_now = 0.0
        for pattern in range(len(gain)):
            is_accepted = margin[pattern] >= 0
            starts_accepted = not is_for[rule] if fires[pattern, rule] else is_accepted
            total, total_now = (
                total + gain[pattern] * starts_accepted,
                total_now + gain[pattern] * is_accepted,
            )
            for k in range(len(offsets)):
                excess[k] += limits[k, pattern] * starts_accepted
                now[k] += limits[k, pattern] * is_accepted
        best, best_weight = total_now - _charged(now, price) + least_gain, weights[rule]
        for position in range(len(order) + 1):
            low = max(places[order[position - 1]], 0.0) if position else 0.0
            high = places[order[position]] if position < len(order) else 1.5 * low + 1
            if high - low > 1e-3 * high > 0 and total - _charged(excess, price) > best:
                best, best_weight = total - _charged(excess, price), (low + high) / 2
            if position < len(order):
                pattern = members[order[position]]
                total += sign * gain[pattern]
                for k in range(len(offsets)):
                    excess[k] += sign * limits[k, pattern]
        idle = idle + 1 if best_weight == weights[rule] else 0
        for member in members:
            margin[member] += sign * (best_weight - weights[rule])
        weights[rule] = best_weight
        if idle == size:
            return


@compiled_with_arrays
def _charged(excess: Floats, price: Floats) -> float:
    total = 0.0
    for k in range(len(price)):
        total += price[k] * max(excess[k], 0.0)
    return total


@compiled_with_arrays
def joint_scores(
    scores: Floats, hold: Floats, mass: Floats, slopes: Floats, offsets: Floats, ceiling: Floats
) -> Floats:
    """Inference under Σ mass·slopes_k·z + offsets_k <= 0, for each pattern and cell, by ascent on the dual.

    With multipliers μ up to `ceiling`, z = clip(score - Σ_k μ_k·slopes_k / (2·hold), 0, 1).
    """
    multipliers, push, z = np.zeros(len(offsets)), np.zeros(mass.shape[1]), np.empty(mass.shape)
    for _ in range(30):
        largest = 0.0
        for k in range(len(offsets)):
            excess, give = offsets[k], 1e-300
            for pattern in range(len(scores)):
                for cell in range(len(push)):
                    z[pattern, cell] = min(max(scores[pattern] - push[cell] / (2 * hold[pattern]), 0.0), 1.0)
                    excess += mass[pattern, cell] * slopes[k, cell] * z[pattern, cell]
                    give += mass[pattern, cell] * slopes[k, cell] ** 2 / (2 * hold[pattern])
            change = min(max(multipliers[k] + excess / give, 0.0), ceiling[k]) - multipliers[k]
            multipliers[k] += change
            largest = max(largest, abs(change * give))
            for cell in range(len(push)):
                push[cell] += change * slopes[k, cell]
        if largest < 1e-5:
            break
    return z
