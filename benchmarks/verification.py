"""`verify` on Adult and German; and its region oracle beside a MILP encoding solved by HiGHS."""

import argparse
from functools import partial
from itertools import pairwise

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import optimize, sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from timing import ADULT, timed

import fairlogic
from fairlogic.evaluation.proof_models import proof_obligations
from fairlogic.language import syntax as sx
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.runtime.context import RunContext
from fairlogic.trees.oracle import Oracle

MODELS = {
    "forest-13": lambda: RandomForestClassifier(13, max_depth=6, random_state=0),
    "forest-100": lambda: RandomForestClassifier(100, max_depth=8, random_state=0),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=100, max_depth=6, verbose=-1),
    "xgboost-800": lambda: xgboost.XGBClassifier(n_estimators=800, max_depth=8, learning_rate=0.05),
    "forest-unlimited": lambda: RandomForestClassifier(100, random_state=0),
}
POLICY = fairlogic.parse("sensitive sex")


def fitted(data: str, name: str, without: list[str]):
    """As in the paper: rows with a missing value are left out, and more than two categories are one-hot."""
    if data == "adult":
        rows = pd.read_csv(ADULT).dropna()
        rows, target = rows.drop(columns=["split", "income", *without]), rows.income == ">50K"
    else:
        rows = pd.read_csv(ADULT.parent.parent / "audit" / "german.csv").drop(columns="personal_status")
        target = rows.pop("credit") == "good"
    train, test, truth, _ = train_test_split(
        rows, target.astype(int), test_size=0.2, random_state=0, stratify=target
    )
    texts = (
        OneHotEncoder(drop="if_binary", handle_unknown="infrequent_if_exist"),
        list(rows.select_dtypes(exclude="number")),
    )
    encoding = make_column_transformer(texts, remainder="passthrough", sparse_threshold=0)
    return make_pipeline(encoding, MODELS[name]()).fit(train, truth), train, test


def milp(oracle: Oracle, seconds: float):
    """Kantchelian's encoding for both inputs: binaries for cuts and categories, weights for leaves."""
    grid, compiled, root = oracle.grid, oracle.compiled, oracle.cases[0][0]
    (_, nodes, _), offsets, rows = grid.leaves(), oracle.offsets, []
    cells, count = offsets[-1], offsets[-1] + 2 * len(nodes)

    def add(terms: dict[int, float], low: float, high: float) -> None:
        rows.append((terms, low, high))

    is_ordered = np.repeat(grid.ordered[compiled.sources] > 0, np.diff(offsets))
    allowed, lower, upper = oracle.allowed(root)[0], np.zeros(count), np.ones(count)
    for start, end in pairwise(offsets):
        own = np.flatnonzero(allowed[start:end])
        if is_ordered[start]:  # each binary says that the cell is at most this one
            upper[start : start + own[0]], lower[start + own[-1] : end] = 0, 1
            for cell in range(start, end - 1):
                add({cell: 1, cell + 1: -1}, -np.inf, 0)
        else:
            upper[start:end] = allowed[start:end]
            add(dict.fromkeys(range(start, end), 1), 1, 1)
    for side in (0, 1):
        leaves = cells + side * len(nodes) + np.arange(len(nodes))
        add(
            dict(zip(leaves, grid.ensemble.value[nodes], strict=True)),
            *((-np.inf, 0) if side else (1e-6, np.inf)),
        )
        weight_of = dict(zip(nodes.tolist(), leaves.tolist(), strict=True))

        def below(node: int, side: int = side, weight_of: dict = weight_of) -> list[int]:
            model = grid.ensemble
            if model.axis[node] < 0:
                return [weight_of[node]] if node in weight_of else []
            start, left, right = (
                offsets[compiled.views[side, model.axis[node]]],
                below(model.left[node]),
                below(model.right[node]),
            )
            goes_left = (
                [start + grid.cut[node]] if is_ordered[start] else start + np.flatnonzero(model.members[node])
            )
            add({**dict.fromkeys(left, 1), **dict.fromkeys(goes_left, -1)}, -np.inf, 0)
            add({**dict.fromkeys(right, 1), **dict.fromkeys(goes_left, 1)}, -np.inf, 1)
            return left + right

        for top in grid.ensemble.roots:
            add(dict.fromkeys(below(top), 1), 1, 1)
    entries = [
        (value, row, column) for row, (terms, _, _) in enumerate(rows) for column, value in terms.items()
    ]
    values, *places = zip(*entries, strict=True)
    _, lows, highs = zip(*rows, strict=True)
    constraints = optimize.LinearConstraint(
        sparse.csr_array((values, places), (len(rows), count)), lows, highs
    )
    solve = partial(
        optimize.milp, np.zeros(count), integrality=np.arange(count) < cells, constraints=constraints
    )
    return timed(partial(solve, bounds=optimize.Bounds(lower, upper), options={"time_limit": seconds}))


def queries(model, train: pd.DataFrame, formulas: list[str]) -> None:
    """Proved conditions, and the same with their first item dropped. Neither side's set-up is timed."""
    loaded, ours, theirs, cut_off = load_policy(POLICY._program, Request(train, model)), 0.0, 0.0, 0
    for formula in formulas:
        (line,) = fairlogic.parse(f"require {formula} -> !depends_on(sex)")._program.written
        claim = loaded.formula(line.claim)
        for body in (claim.body, sx.all_of(sx.conjuncts(claim.body)[1:])):
            reading, (obligation,) = proof_obligations(sx.Implies(body, claim.head), loaded)
            oracle = Oracle(reading.ensemble, obligation, RunContext(), 0)
            oracle.prove(oracle.cases[0][0], 1)
            seconds, answer = timed(partial(oracle.decide, 1e11))
            peer_seconds, peer = milp(oracle, 30)
            assert peer.status == 1 or (peer.status == 2) == (answer.status == "proved"), (
                answer.status,
                peer.status,
            )
            ours, theirs, cut_off = ours + seconds, theirs + peer_seconds, cut_off + (peer.status == 1)
    print(f"  {2 * len(formulas)} queries: {ours:.3f} s, HiGHS {theirs:.1f} s ({cut_off} cut off at 30 s)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["adult", "german"])
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--seconds", type=float, default=28)
    parser.add_argument("--method", default="cover")
    parser.add_argument("--milp", type=int, default=0, help="how many conditions to put to HiGHS too")
    parser.add_argument("--without", nargs="+", default=[], help="columns of Adult to leave out")
    given = parser.parse_args()
    model, train, _ = fitted(given.data, "forest-13", given.without)
    POLICY.verify(train, model, top=1)
    for name in given.models:
        model, train, test = fitted(given.data, name, given.without)
        whole, verdict = timed(
            partial(fairlogic.parse("require !depends_on(sex) over inputs").check, train, model)
        )
        seconds, result = timed(
            partial(POLICY.verify, train, model, seconds=given.seconds, method=given.method)
        )
        found = result.to_dict()
        formulas = [condition["formula"] for condition in found["conditions"]]
        union = " | ".join(f"({formula})" for formula in formulas) or "false"
        lines = fairlogic.parse(
            f"report rate({union}), rate(!depends_on(sex)), rate(({union}) & depends_on(sex))"
        )
        held_out, ceiling, wrong = (
            r["value"] for r in lines.report(test, model).to_dict()["reports"][0]["results"]
        )
        assert not wrong
        print(
            f"{name}: {verdict.verdict} in {whole:.2f} s; {len(formulas)} conditions in {seconds:.1f} s cover"
        )
        print(
            f"  {found['coverage']:.1%}, and {held_out:.1%} held out, of {ceiling:.1%}",
            found.get("d", ""),
            found.get("d_tilde", ""),
            flush=True,
        )
        if given.milp:
            queries(model, train, formulas[: given.milp])


if __name__ == "__main__":
    main()
