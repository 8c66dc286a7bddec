"""The rule learner on held-out rows, beside fairlearn and beside other searches."""

import argparse
import runpy
import shutil
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from timing import ADULT, timed

import fairlogic

EXAMPLES, SEEDS = ADULT.parent.parent, range(3)
FAIRNESS = {
    "parity": ("abs(parity_gap(g))", DemographicParity, demographic_parity_difference),
    "odds": ("equalized_odds_gap(g)", EqualizedOdds, equalized_odds_difference),
}
COMPAS_COLUMNS = ["age", "sex", "priors_count", "c_charge_degree", "juv_fel_count", "juv_misd_count"]


def table(name: str, compas: Path | None, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows, with the columns `group` and `label`."""
    if name == "adult":
        rows = pd.read_csv(ADULT).rename(columns={"sex": "group"})
        rows["label"] = rows.pop("income") == ">50K"
        is_training = rows.pop("split") == "train"
        return rows[is_training].drop(columns=["race", "fnlwgt"]), rows[~is_training].drop(
            columns=["race", "fnlwgt"]
        )
    if name == "german":
        rows = pd.read_csv(EXAMPLES / "audit" / "german.csv").rename(columns={"sex": "group"})
        rows = rows.assign(label=rows.credit == "good").drop(columns=["credit", "personal_status"])
    else:
        rows = pd.read_csv(compas).query("race in ['African-American', 'Caucasian']")
        rows = rows[COMPAS_COLUMNS].assign(group=rows.race, label=rows.two_year_recid == 0)
    return tuple(train_test_split(rows, test_size=0.2, random_state=seed, stratify=rows.label))


def policy(fairness: str, bound: float) -> fairlogic.Policy:
    return fairlogic.parse(f"sensitive group\nrequire {FAIRNESS[fairness][0]} <= {bound} for g in group")


def show(title: str, runs: Iterable[dict[str, float]]) -> None:
    means = pd.DataFrame(runs).mean()
    print(f"{title}: {', '.join(f'{name} {value:.5g}' for name, value in means.items())}", flush=True)


def versus_fairlearn(name: str, fairness: str, given: argparse.Namespace) -> None:
    _, constraint, gap = FAIRNESS[fairness]
    bound, ours, theirs = 0.025 if (name, fairness) == ("adult", "parity") else 0.05, [], []
    for seed in SEEDS:
        train, test = table(name, given.compas, seed)

        def figures(decisions: np.ndarray, test: pd.DataFrame = test) -> dict[str, float]:
            difference = gap(test.label, decisions, sensitive_features=test.group)
            return {"accuracy": np.mean(decisions == test.label), "gap": difference}

        task = policy(fairness, bound)
        seconds, result = timed(partial(task.learn, train, max_rules=12, seconds=given.seconds, seed=seed))
        decisions = fairlogic.parse(str(result)).predict(test).frame.decision.to_numpy() == 1
        ours.append({**figures(decisions), "rules": len(result.rules), "seconds": seconds})

        inputs = pd.get_dummies(pd.concat([train, test]).drop(columns=["group", "label"]), dtype=float)
        inputs = ((inputs - inputs.mean()) / inputs.std()).to_numpy()
        peer = ExponentiatedGradient(
            LogisticRegression(max_iter=200), constraint(difference_bound=0.01), max_iter=20
        )
        peer.fit(inputs[: len(train)], train.label.astype(int), sensitive_features=train.group)
        theirs.append(figures(peer.predict(inputs[len(train) :], random_state=seed) == 1))
    show(f"{name}, {fairness} within {bound}: fairlogic", ours)
    show("  ExponentiatedGradient", theirs)


def compas_folds(given: argparse.Namespace) -> None:
    rows, task, runs = pd.read_csv(given.compas), fairlogic.load(EXAMPLES / "learn-compas" / "policy.fl"), []
    for seed in SEEDS:
        for train, test in StratifiedKFold(shuffle=True, random_state=seed).split(rows, rows.two_year_recid):
            learned = task.learn(
                rows.iloc[train], joint=True, max_rules=8, seconds=min(45, given.seconds), seed=seed
            )
            found = fairlogic.parse(str(learned)).infer(rows.iloc[test]).frame
            means = found.groupby(found.race == "African-American").score.mean()
            auc = roc_auc_score(found.two_year_recid == 0, found.score)
            runs.append(
                {"AUC": auc, "risk difference": abs(means.diff().iloc[1]), "rules": len(learned.rules)}
            )
    show("COMPAS, five folds, joint", runs)


def reviews(folder: Path, given: argparse.Namespace) -> None:
    """The learned file is run on a new conference."""
    example, runs = EXAMPLES / "learn-reviews", []
    generate, task = (
        runpy.run_path(str(example / "generate.py"))["generate"],
        shutil.copy(example / "policy.fl", folder),
    )
    for seed in SEEDS:
        generate(folder / "data", 400, seed)
        fairlogic.load(task).learn(
            out=folder / "m.fl", joint=True, max_rules=8, seconds=given.seconds, seed=seed
        )
        generate(folder / "data", 1000, 100 + seed)
        result = fairlogic.load(folder / "m.fl").infer().to_dict()
        values = [line["results"][0]["value"] for line in result["requirements"]]
        runs.append(
            {"AUC": result["evaluations"][-1]["auc"], **dict(zip(["|RD|", "RR", "RC"], values, strict=True))}
        )
    show("paper reviews, joint", runs)


def movielens(folder: Path, given: argparse.Namespace) -> None:
    example, runs = EXAMPLES / "learn-movielens", {"fairlogic": [], "matrix factorisation": []}
    prepare, task = (
        runpy.run_path(str(example / "prepare.py"))["prepare"],
        shutil.copy(example / "policy.fl", folder),
    )
    plain = Path(task).read_text().replace("require", "prefer 0:") + "1: Rating(U, I) = Factorised(U, I) ^2\n"
    (folder / "plain.fl").write_text(plain)
    for seed in SEEDS:
        prepare(*given.movielens, folder / "data", seed)
        fairlogic.load(task).learn(
            out=folder / "m.fl", joint=True, max_rules=6, seconds=given.seconds, seed=seed
        )
        for name, file in zip(runs, ("m.fl", "plain.fl"), strict=True):
            result = fairlogic.load(folder / file).infer().to_dict()
            parity, over = (line["results"][0]["value"] for line in result["requirements"])
            runs[name].append(
                {"MSE": result["evaluations"][0]["mse"], "non-parity": parity, "overestimation": over}
            )
    for name, found in runs.items():
        show(f"MovieLens, {name}", found)


def searches(given: argparse.Namespace) -> None:
    train, test = table("adult", None, 0)
    for method in ("actor-critic", "greedy", "random"):
        runs, options = [], {"method": method, "evaluations": given.evaluations, "max_rules": 12}
        for seed in SEEDS:
            result = policy("parity", 0.025).learn(train, seed=seed, **options)
            decisions = fairlogic.parse(str(result)).predict(test).frame.decision.to_numpy() == 1
            runs.append(
                {"reward": result.to_dict()["reward"], "test accuracy": np.mean(decisions == test.label)}
            )
        show(f"Adult, {given.evaluations} evaluations, {method}", runs)


def main() -> None:
    tables = [f"{name}-{fairness}" for name in ("adult", "german", "compas") for fairness in FAIRNESS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*tables, "folds", "reviews", "movielens", "searches"])
    parser.add_argument("--compas", type=Path, help="ProPublica's two-year file")
    parser.add_argument("--movielens", type=Path, nargs=2, metavar=("RATINGS", "USERS"))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--evaluations", type=int, default=3000)
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            if part in tables:
                versus_fairlearn(*part.split("-"), given)
            elif part in ("reviews", "movielens"):
                {"reviews": reviews, "movielens": movielens}[part](Path(folder), given)
            else:
                {"folds": compas_folds, "searches": searches}[part](given)


if __name__ == "__main__":
    main()
