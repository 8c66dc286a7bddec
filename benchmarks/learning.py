"""The rule learner on held-out rows, beside fairlearn and STreeD (`pip install pystreed`)."""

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

EXAMPLES, SEEDS = ADULT.parent.parent, range(3)
COMPAS_COLUMNS = ["age", "sex", "priors_count", "c_charge_degree", "juv_fel_count", "juv_misd_count"]


@dataclass(frozen=True)
class Study:
    """A table with the columns `group` and `label`, a bound on parity, and how many seeds it gets.

    Each seed holds out another fifth of the rows, unless a column `split` says which.
    """

    rows: pd.DataFrame
    bound: float
    splits: int
    coded: tuple[str, ...] = ()
    # Values that reveal the group, which the peers get merged too.
    merged: dict = field(default_factory=dict)


def study(name: str, folder: Path | None) -> Study:
    if name == "adult":
        rows = pd.read_csv(ADULT).rename(columns={"sex": "group"})
        rows = rows.assign(label=rows.income == ">50K").drop(columns=["income", "race", "fnlwgt"])
        return Study(rows, 0.025, 5, merged={"relationship": {"Wife": "Husband"}})
    if name == "german":
        rows = pd.read_csv(EXAMPLES / "audit" / "german.csv").rename(columns={"sex": "group"})
        return Study(
            rows.assign(label=rows.credit == "good").drop(columns=["credit", "personal_status"]), 0.1, 20
        )
    if name == "compas":
        rows = pd.read_csv(folder / "compas.csv").query("race in ['African-American', 'Caucasian']")
        return Study(rows[COMPAS_COLUMNS].assign(group=rows.race, label=rows.two_year_recid == 0), 0.05, 30)
    if name == "hmda":
        rows = pd.read_csv(folder / "hmda.csv.gz").query("race in ['Black', 'White']")
        # Nine loans in ten are not high-priced, so accuracy means little until the classes are evened out.
        rows = rows.groupby("high_priced").sample(rows.high_priced.sum(), random_state=0)
        return Study(rows.iloc[:, 4:-1].assign(group=rows.race, label=rows.high_priced == 0), 0.1, 8)
    rows = (
        pd.read_csv(folder / "acs_income.csv.gz")
        .sample(40_000, random_state=0)
        .rename(columns={"SEX": "group"})
    )
    rows = rows.assign(label=rows.PINCP == 1).drop(columns=["PINCP", "RAC1P"])
    return Study(rows, 0.05, 3, coded=("COW", "MAR", "OCCP", "POBP", "RELP"))


def show(title: str, runs: Iterable[dict[str, float]]) -> None:
    means = pd.DataFrame(runs).mean()
    print(f"{title}: {', '.join(f'{name} {value:.5g}' for name, value in means.items())}", flush=True)


def our_decisions(
    task: Study, train: pd.DataFrame, test: pd.DataFrame, seed: int, seconds: float, is_scorecard: bool
) -> tuple[np.ndarray, dict[str, float]]:
    """A scorecard is monotone in every number, in the direction of its correlation with the label."""
    lines = ["sensitive group", f"require abs(parity_gap(g)) <= {task.bound} for g in group"]
    if task.coded:
        lines.append(f'data "" categories {", ".join(task.coded)}')
    if is_scorecard:
        numbers = train.drop(columns=["group", *task.coded]).select_dtypes("number")
        directions = np.where(numbers.corrwith(train.label) > 0, "raises", "lowers")
        lines += [f"expect {name} {verb} score" for name, verb in zip(numbers, directions, strict=True)]
    result = fairlogic.parse("\n".join(lines)).learn(
        train, max_rules=12, max_literals=1 if is_scorecard else None, seconds=seconds, seed=seed
    )
    decisions = fairlogic.parse(str(result)).predict(test, reasons=False).frame.decision.to_numpy() == 1
    return decisions, {"rules": len(result.rules), "passed": result.verdict == "pass"}


def peer_inputs(task: Study, train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The same columns as numbers, with the revealing values merged."""
    inputs = pd.concat([train, test]).drop(columns=["group", "label"])
    inputs = pd.get_dummies(inputs.replace(task.merged).astype(dict.fromkeys(task.coded, str)), dtype=float)
    inputs = inputs.loc[:, (inputs != 0).sum() >= 0.002 * len(inputs)]
    inputs = ((inputs - inputs.mean()) / inputs.std()).fillna(0)
    return inputs.loc[train.index], inputs.loc[test.index]


def reduction_decisions(
    learner, task: Study, train: pd.DataFrame, test: pd.DataFrame, seed: int, _seconds: float
) -> tuple[np.ndarray, dict[str, float]]:
    """fairlearn bounds each group against everyone, so its bound is scaled to mean the same for the pair."""
    seen, unseen = (own.to_numpy(np.float32) for own in peer_inputs(task, train, test))
    parity = DemographicParity(difference_bound=task.bound * train.group.value_counts(normalize=True).max())
    peer = ExponentiatedGradient(learner, parity, max_iter=20)
    peer.fit(seen, train.label.astype(int), sensitive_features=train.group)
    return peer.predict(unseen, random_state=seed) == 1, {}


def streed_decisions(
    task: Study, train: pd.DataFrame, test: pd.DataFrame, _seed: int, seconds: float
) -> tuple[np.ndarray, dict[str, float]]:
    """An optimal tree of depth 3, on the 60 splits that say most of the label. Column 0 is the group."""
    from pystreed import STreeDGroupFairnessClassifier

    seen, unseen = peer_inputs(task, train, test)
    cuts = {(name, cut) for name in seen for cut in seen[name].quantile([*np.arange(1, 10) / 10, 0.95, 0.97])}
    cuts |= {(name, seen[name].min()) for name in seen}
    splits = pd.DataFrame({cut: seen[cut[0]] > cut[1] for cut in sorted(cuts)}).T.drop_duplicates().T
    best = splits.corrwith(train.label).abs().nlargest(60).index

    def binary(inputs: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
        columns = [rows.group == train.group.iloc[0], *(inputs[name] > cut for name, cut in best)]
        return np.column_stack(columns).astype(np.int32)

    peer = STreeDGroupFairnessClassifier(max_depth=3, discrimination_limit=task.bound, time_limit=seconds)
    peer.fit(binary(seen, train), train.label.to_numpy(np.int32))
    return peer.predict(binary(unseen, test)) == 1, {}


LEARNERS = {
    "card": partial(our_decisions, is_scorecard=False),
    "scorecard": partial(our_decisions, is_scorecard=True),
    "logistic": partial(reduction_decisions, LogisticRegression(max_iter=100)),
    "boosting": partial(reduction_decisions, LGBMClassifier(n_estimators=60, num_leaves=15, verbose=-1)),
    "streed": streed_decisions,
}


def on_held_out_rows(name: str, given: argparse.Namespace) -> None:
    task = study(name, given.data)
    rows = task.rows.reset_index(drop=True)
    for learner in given.learners:
        runs = []
        for seed in range(task.splits):
            if "split" in rows:
                train, test = (rows[rows.split == own].drop(columns="split") for own in ("train", "test"))
            else:
                train, test = train_test_split(rows, test_size=0.2, random_state=seed, stratify=rows.label)
            seconds, (decisions, own) = timed(
                partial(LEARNERS[learner], task, train, test, seed, given.seconds)
            )
            gap = demographic_parity_difference(test.label, decisions, sensitive_features=test.group)
            runs.append({"accuracy": np.mean(decisions == test.label), "gap": gap, **own, "seconds": seconds})
            print(runs[-1], file=sys.stderr)
        show(f"{name}, a gap of at most {task.bound}, {learner}", runs)


def compas_folds(given: argparse.Namespace) -> None:
    """Fair-A3SL's Tables 8 and 9, in which recidivism is the positive class and all gaps are in scores."""
    rows = pd.read_csv(given.data / "compas.csv")
    task = fairlogic.load(EXAMPLES / "learn-compas" / "policy.fl")
    runs = []
    for train, test in StratifiedKFold(shuffle=True, random_state=0).split(rows, rows.two_year_recid):
        learned = task.learn(rows.iloc[train], joint=True, max_rules=8, reward=given.reward)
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


def planted_rules(folder: Path, given: argparse.Namespace) -> None:
    """How many planted tasks of each kind the default search solves."""
    runs = []
    for seed in range(given.first_seed, given.first_seed + 3):
        for task in planted.tasks(seed, folder):
            seconds, result = timed(partial(task.policy.learn, task.data, seconds=given.seconds, seed=seed))
            runs.append({"task": task.kind, "solved": int(task.solves(result)), "seconds": seconds})
    print(pd.DataFrame(runs).groupby("task").agg({"solved": "sum", "seconds": "mean"}).to_string())


def chains(folder: Path, given: argparse.Namespace) -> None:
    """Each search gets the same time, on one thread. `random` is the actor-critic with its learning off."""
    runs = defaultdict(list)
    for seed in range(given.first_seed, given.first_seed + given.chains):
        task = planted.chains_task(seed, folder, given.overlap)
        for method in ("actor-critic", "random", "greedy", "hill-climbing"):
            learn = partial(
                task.policy.learn, method=method, evaluations=2000, seconds=given.seconds, seed=seed
            )
            seconds, result = timed(learn)
            runs[method].append(
                {"F1": task.f1(result), "seconds": seconds, "clauses": result.figures["clauses"]}
            )
        print(seed, [round(own[-1]["F1"], 2) for own in runs.values()], file=sys.stderr)
    for method, own in runs.items():
        show(f"planted chains, {method}", own)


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
    in_folder = {part.__name__: part for part in (reviews, movielens, planted_rules, chains, wide)}
    others = {name: partial(on_held_out_rows, name) for name in ("adult", "german", "compas", "hmda", "acs")}
    others |= {"folds": compas_folds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*others, *in_folder])
    parser.add_argument(
        "--data", type=Path, help="the folder with compas.csv, hmda.csv.gz and acs_income.csv.gz"
    )
    parser.add_argument("--movielens", type=Path, nargs=2, metavar=("RATINGS", "USERS"))
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=["card"])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--reward", default="fit")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--chains", type=int, default=24)
    parser.add_argument("--overlap", type=float, default=0.8, help="how often a predicate copies its family")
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
