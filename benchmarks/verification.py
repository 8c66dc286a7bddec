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
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import ADULT, timed

import fairlogic
from fairlogic.evaluation.proving.reading import read_for_claim
from fairlogic.language import syntax as sx
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.provers.trees.oracle import Oracle
from fairlogic.runtime.context import RunContext

MODELS = {
    "forest-13": lambda seed: RandomForestClassifier(13, max_depth=6, random_state=seed),
    "forest-100": lambda seed: RandomForestClassifier(100, max_depth=8, random_state=seed),
    "xgboost": lambda _: xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1),
    "lightgbm": lambda _: lightgbm.LGBMClassifier(n_estimators=100, max_depth=6, verbose=-1),
    "logistic": lambda _: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "xgboost-500": lambda _: xgboost.XGBClassifier(n_estimators=500, max_depth=6, learning_rate=0.1),
    "xgboost-800": lambda _: xgboost.XGBClassifier(n_estimators=800, max_depth=8, learning_rate=0.05),
    "forest-unlimited": lambda seed: RandomForestClassifier(100, random_state=seed),
}
POLICY = fairlogic.parse("model favourable 1\nsensitive sex\nassume !missing(inputs)")


def fitted(data: str, learner, seed: int):
    """As in the paper: rows with a missing value are left out, and more than two categories are one-hot."""
    if data == "adult":
        rows = pd.read_csv(ADULT).dropna()
        rows, target = rows.drop(columns=["split", "income"]), rows.income == ">50K"
    elif data == "wide":
        inputs, classes = make_classification(5000, 60, n_informative=10, random_state=0)
        rows = pd.DataFrame(inputs.round(2)).add_prefix("x")
        rows["sex"] = np.where(np.random.default_rng(0).random(5000) < 0.4 + 0.2 * classes, "M", "F")
        target = pd.Series(classes)
    else:
        rows = pd.read_csv(ADULT.parent.parent / "audit" / "german.csv").drop(columns="personal_status")
        target = rows.pop("credit") == "good"
    train, test, truth, _ = train_test_split(
        rows, target.astype(int), test_size=0.2, random_state=seed, stratify=target
    )
    texts = (
        OneHotEncoder(drop="if_binary", handle_unknown="infrequent_if_exist"),
        list(rows.select_dtypes(exclude="number")),
    )
    encoding = make_column_transformer(texts, remainder="passthrough", sparse_threshold=0)
    return make_pipeline(encoding, learner).fit(train, truth), train, test


def milp(oracle: Oracle, seconds: float):
    """Kantchelian's encoding for both inputs: binaries for cuts and categories, weights for leaves."""
    grid, compiled, root = oracle.grid, oracle.compiled, oracle.root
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
            reading = read_for_claim(claim, loaded)
            obligation = reading.flip(["sex"], reading.cut_at_zero).within(body)
            oracle = Oracle(reading.form, obligation, RunContext(), 0)
            oracle.prove(oracle.root, 1)
            seconds, answer = timed(partial(oracle.decide, 1e11))
            peer_seconds, peer = milp(oracle, 30)
            assert peer.status == 1 or (peer.status == 2) == (answer.status == "proved"), (
                answer.status,
                peer.status,
            )
            ours, theirs, cut_off = ours + seconds, theirs + peer_seconds, cut_off + (peer.status == 1)
    print(f"  {2 * len(formulas)} queries: {ours:.3f} s, HiGHS {theirs:.1f} s ({cut_off} cut off at 30 s)")


def cover(given: argparse.Namespace) -> None:
    """Each seed gives another split and another model. Only on the wide table may conditions be longer."""
    policy = fairlogic.parse("model favourable 1\nsensitive sex") if given.blanks else POLICY
    most_items = None if given.data == "wide" else 12
    for name in given.models:
        runs = []
        for seed in range(given.seeds):
            model, train, test = fitted(given.data, MODELS[name](seed), seed)
            seconds, result = timed(
                partial(policy.verify, train, model, seconds=given.seconds, max_length=most_items)
            )
            found = result.to_dict()
            formulas = [condition["formula"] for condition in found["conditions"]]
            boxes = [own["formula"] for own in found["conditions"] if own["kind"] == "box"]
            union = " | ".join(f"({formula})" for formula in formulas) or "false"
            measures = f"rate({union}), rate(!depends_on(sex)), rate(({union}) & depends_on(sex))"
            # The conditions may name a value that only a training row has.
            both = pd.concat([train.assign(is_new=False), test.assign(is_new=True)])
            lines = fairlogic.parse(f'model favourable 1\ndata "" where is_new\nreport {measures}')
            held_out, ceiling, wrong = lines.report(both, model).to_frame().value
            assert not wrong
            figures = {"conditions": len(formulas), "boxes": len(boxes), "coverage": result.coverage}
            ratios = (
                own["at_most"] / own["found"] for own in found["effects"] if own["found"] and own["at_most"]
            )
            figures["effect, proved to found"] = max(ratios, default=np.nan)
            runs.append({**figures, "held out": held_out, "ceiling": ceiling, "seconds": seconds})
            if given.milp and not seed:
                queries(model, train, boxes[: given.milp])
        frame = pd.DataFrame(runs)
        print(name, frame.mean().round(4).to_dict(), frame["held out"].round(4).tolist(), flush=True)


def complete(given: argparse.Namespace) -> None:
    """The paper's Table II, by hard voting: on held-out rows, and on instances drawn within their ranges."""
    for shape in given.forests:
        trees, depth = map(int, shape.split("x"))
        model, train, test = fitted(
            given.data, RandomForestClassifier(trees, max_depth=depth, random_state=0), 0
        )
        rng = np.random.default_rng(0)
        drawn = {
            name: rng.uniform(cells.min(), cells.max(), 100_000)
            if cells.dtype.kind in "if"
            else rng.choice(cells.unique(), 100_000)
            for name, cells in train.items()
        }
        for title, rows in (("held-out rows", test), ("random instances", pd.DataFrame(drawn))):
            seconds, result = timed(
                partial(POLICY.verify, rows, model, method="complete", hard_voting=True, seconds=300)
            )
            figures = {
                key: result.to_dict()[key] for key in ("d", "d_tilde", "boxes", "synthesised", "complete")
            }
            print(
                f"{shape}, {title}: the truth is {1 - result.ceiling:.4f}; {figures}; {seconds:.0f} s",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["adult", "german", "wide"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[], help="for the cover")
    parser.add_argument("--forests", nargs="+", default=[], help="for the complete method, such as 13x6")
    parser.add_argument("--seconds", type=float, help="cut the cover short")
    parser.add_argument(
        "--blanks", action="store_true", help="let inputs be blank where the model takes that"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--milp", type=int, default=0, help="how many boxes to put to HiGHS too")
    given = parser.parse_args()
    # This compiles the kernels.
    model, train, _ = fitted("german", MODELS["forest-13"](0), 0)
    POLICY.verify(train, model, top=1, effort=0.01)
    cover(given)
    complete(given)


if __name__ == "__main__":
    main()
