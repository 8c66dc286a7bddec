"""The rule learner on held-out rows, beside fairlearn and beside other searches."""

import argparse
import runpy
import shutil
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import planted
from fairlearn.metrics import demographic_parity_difference
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from timing import ADULT, run_process, timed

import fairlogic
from fairlogic.learning.search import actor_critic

EXAMPLES, SEEDS = ADULT.parent.parent, range(3)
COMPAS_COLUMNS = ["age", "sex", "priors_count", "c_charge_degree", "juv_fel_count", "juv_misd_count"]


@dataclass(frozen=True)
class Study:
    """A table with the columns `group` and `label`, a bound on parity, and how many splits it gets."""

    rows: pd.DataFrame
    bound: float
    splits: int = 3
    coded: tuple[str, ...] = ()
    # Values that reveal the group, which the peers get merged too.
    merged: dict = field(default_factory=dict)


def study(name: str, folder: Path | None) -> Study:
    if name == "adult":
        rows = pd.read_csv(ADULT).rename(columns={"sex": "group"})
        rows = rows.assign(label=rows.income == ">50K").drop(columns=["income", "split", "race", "fnlwgt"])
        return Study(rows, 0.025, merged={"relationship": {"Wife": "Husband"}})
    if name == "german":
        rows = pd.read_csv(EXAMPLES / "audit" / "german.csv").rename(columns={"sex": "group"})
        return Study(
            rows.assign(label=rows.credit == "good").drop(columns=["credit", "personal_status"]), 0.1, 20
        )
    if name == "compas":
        rows = pd.read_csv(folder / "compas.csv").query("race in ['African-American', 'Caucasian']")
        return Study(rows[COMPAS_COLUMNS].assign(group=rows.race, label=rows.two_year_recid == 0), 0.05)
    if name == "hmda":
        rows = pd.read_csv(folder / "hmda.csv.gz").query("race in ['Black', 'White']")
        # Nine loans in ten are not high-priced, so accuracy means little until the classes are evened out.
        rows = rows.groupby("high_priced").sample(rows.high_priced.sum(), random_state=0)
        return Study(rows.iloc[:, 4:-1].assign(group=rows.race, label=rows.high_priced == 0), 0.1, 1)
    rows = (
        pd.read_csv(folder / "acs_income.csv.gz")
        .sample(40_000, random_state=0)
        .rename(columns={"SEX": "group"})
    )
    rows = rows.assign(label=rows.PINCP == 1).drop(columns=["PINCP", "RAC1P"])
    return Study(rows, 0.05, 1, coded=("COW", "MAR", "OCCP", "POBP", "RELP"))


def show(title: str, runs: Iterable[dict[str, float]]) -> None:
    means = pd.DataFrame(runs).mean()
    print(f"{title}: {', '.join(f'{name} {value:.5g}' for name, value in means.items())}", flush=True)


def versus_fairlearn(name: str, given: argparse.Namespace) -> None:
    """fairlearn bounds each group against everyone, so its bound is scaled to mean the same for the pair."""
    task = study(name, given.data)
    rows = task.rows.reset_index(drop=True)
    header = f'data "" categories {", ".join(task.coded)}\n' if task.coded else ""
    policy = fairlogic.parse(
        f"{header}sensitive group\nrequire abs(parity_gap(g)) <= {task.bound} for g in group"
    )
    inputs = rows.drop(columns=["group", "label"]).replace(task.merged).astype(dict.fromkeys(task.coded, str))
    inputs = pd.get_dummies(inputs, dtype=np.float32)
    inputs = inputs.loc[:, (inputs != 0).sum() >= 0.002 * len(rows)]
    inputs = ((inputs - inputs.mean()) / inputs.std()).fillna(0).to_numpy()
    parity = partial(
        DemographicParity, difference_bound=task.bound * rows.group.value_counts(normalize=True).max()
    )
    peers = {
        "ExponentiatedGradient on logistic regression": LogisticRegression(max_iter=100),
        "ExponentiatedGradient on boosting": LGBMClassifier(n_estimators=60, num_leaves=15, verbose=-1),
    }
    runs = defaultdict(list)
    for seed in range(task.splits):
        train, test = train_test_split(rows, test_size=0.2, random_state=seed, stratify=rows.label)

        def figures(decisions: np.ndarray, test: pd.DataFrame = test) -> dict[str, float]:
            gap = demographic_parity_difference(test.label, decisions, sensitive_features=test.group)
            return {
                "accuracy": np.mean(decisions == test.label),
                "gap": gap,
                "constant": np.ptp(decisions * 1) == 0,
            }

        limit = given.seconds if name == "adult" else None
        seconds, result = timed(partial(policy.learn, train, max_rules=12, seconds=limit, seed=seed))
        decisions = fairlogic.parse(str(result)).predict(test, reasons=False).frame.decision.to_numpy() == 1
        own = {"rules": len(result.rules), "passed": result.verdict == "pass", "seconds": seconds}
        runs["fairlogic"].append({**figures(decisions), **own})
        print(runs["fairlogic"][-1], file=sys.stderr)
        for title, learner in peers.items() if given.peers else ():
            peer = ExponentiatedGradient(learner, parity(), max_iter=20)
            peer.fit(inputs[train.index], train.label.astype(int), sensitive_features=train.group)
            runs[title].append(figures(peer.predict(inputs[test.index], random_state=seed) == 1))
    for title, own in runs.items():
        show(f"{name}, a gap of at most {task.bound}, {title}", own)


def compas_folds(given: argparse.Namespace) -> None:
    """Fair-A3SL's Tables 8 and 9, in which recidivism is the positive class and all gaps are in scores."""
    rows = pd.read_csv(given.data / "compas.csv")
    task = fairlogic.load(EXAMPLES / "learn-compas" / "policy.fl")
    runs = []
    for train, test in StratifiedKFold(shuffle=True, random_state=0).split(rows, rows.two_year_recid):
        learned = task.learn(rows.iloc[train], joint=True, max_rules=8, evaluations=1500, reward=given.reward)
        found = fairlogic.parse(str(learned)).infer(rows.iloc[test]).frame
        found = found.assign(risk=1 - found.score, is_black=found.race == "African-American")
        black, others = (found[found.is_black == side] for side in (True, False))
        odds = found.groupby(["two_year_recid", "is_black"]).risk.mean().unstack().diff(axis=1)[True].abs()
        runs.append(
            {
                "AUC": roc_auc_score(found.two_year_recid, found.risk),
                "AUC-PR, protected": average_precision_score(black.two_year_recid, black.risk),
                "AUC-PR, others": average_precision_score(others.two_year_recid, others.risk),
                "risk difference": abs(black.risk.mean() - others.risk.mean()),
                "odds gap, positives": odds[1],
                "odds gap, negatives": odds[0],
                "rules": len(learned.rules),
            }
        )
    show(f"COMPAS, five folds, joint, by {given.reward}", runs)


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
    for seed in SEEDS[:1]:
        prepare(*given.movielens, folder / "data", seed)
        fairlogic.load(task).learn(
            out=folder / "m.fl", joint=True, max_rules=6, seconds=given.seconds, seed=seed
        )
        print((folder / "m.fl").read_text().rpartition("\n\n")[2], file=sys.stderr)
        for name, file in zip(runs, ("m.fl", "plain.fl"), strict=True):
            result = fairlogic.load(folder / file).infer().to_dict()
            parity, over = (line["results"][0]["value"] for line in result["requirements"])
            runs[name].append(
                {"MSE": result["evaluations"][0]["mse"], "non-parity": parity, "overestimation": over}
            )
    for name, found in runs.items():
        show(f"MovieLens, {name}", found)


def searches(given: argparse.Namespace) -> None:
    """How many planted tasks each search solves. With learning off, the networks keep their first weights."""
    searchers = {
        "actor-critic": ("actor-critic", actor_critic.LEARNING_RATE),
        "learning off": ("actor-critic", 0.0),
        "greedy": ("greedy", 0.0),
    }
    runs = []
    for seed in range(given.first_seed, given.first_seed + given.seeds):
        with tempfile.TemporaryDirectory() as folder:
            for task in planted.tasks(seed, Path(folder)):
                evaluations = {"traits of friends": 200, "transitivity": 12}.get(task.kind, given.evaluations)
                for title, (method, rate) in searchers.items():
                    with mock.patch.object(actor_critic, "LEARNING_RATE", rate):
                        result = task.policy.learn(
                            task.data, method=method, evaluations=evaluations, seed=seed
                        )
                    runs.append({"task": task.kind, "search": title, "solved": int(task.solves(result))})
                print(seed, task.kind, [run["solved"] for run in runs[-len(searchers) :]], file=sys.stderr)
    print(pd.DataFrame(runs).pivot_table("solved", "task", "search", "sum", margins=True).to_string())


def wide(folder: Path, _: argparse.Namespace) -> None:
    """A whole process, on 5,000 rows of 2,000 columns."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(5000, 2000)).round(3)).add_prefix("x")
    rows = rows.assign(sex=rng.choice(["F", "M"], 5000), label=((rows.x7 > 0) & (rows.x1500 < 0.5)) * 1)
    rows.to_csv(folder / "wide.csv", index=False)
    (folder / "p.fl").write_text(
        'data "wide.csv"\nsensitive sex\nrequire abs(parity_gap(g)) <= 0.1 for g in sex'
    )
    command = [sys.executable, "-m", "fairlogic", "learn", folder / "p.fl", "--out", folder / "m.fl"]
    run = run_process([*command, "--seconds", "20"])
    print(f"--seconds 20: {run.seconds:.1f} s, {run.megabytes:.0f} MB; {run.output.splitlines()[-1]}")


def main() -> None:
    in_folder = {part.__name__: part for part in (reviews, movielens, wide)}
    others = {name: partial(versus_fairlearn, name) for name in ("adult", "german", "compas", "hmda", "acs")}
    others |= {"folds": compas_folds, "searches": searches}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*others, *in_folder])
    parser.add_argument(
        "--data", type=Path, help="the folder with compas.csv, hmda.csv.gz and acs_income.csv.gz"
    )
    parser.add_argument("--movielens", type=Path, nargs=2, metavar=("RATINGS", "USERS"))
    parser.add_argument("--peers", action="store_true", help="run fairlearn too")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--evaluations", type=int, default=500)
    parser.add_argument("--reward", default="fit")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            if part in in_folder:
                in_folder[part](Path(folder), given)
            else:
                others[part](given)


if __name__ == "__main__":
    main()
