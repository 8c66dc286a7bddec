"""`repair` on rows that it never saw, beside fairlearn, oxonfair and the TestSGD paper; and its passes."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from published import Published
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from subgroups import NETWORKS, RACES, in_tenths
from timing import ADULT, timed
from xgboost import XGBClassifier

import fairlogic

SEEDS = range(3)
SECONDS = 300
# The paper's Table 7: the gap before and after, and the accuracy before and after.
MITIGATED = {
    "census": (0.202, 0.101, 0.861, 0.862),
    "bank": (0.382, 0.054, 0.916, 0.906),
    "credit": (0.219, 0.073, 1.0, 1.0),
    "compas": (0.624, 0.042, 0.790, 0.785),
    "law_school": (0.150, 0.075, 0.952, 0.951),
    "communities": (0.607, 0.514, 0.939, 0.981),
    "imdb": (0.066, 0.033, 0.867, 0.840),
}
# The rule sets of that table, in the codes of the published files.
RULE_SETS = {
    "census": "sex == 1 & 4 <= age < 8 & race in {0, 1}",
    "bank": "1 <= age < 9",
    "credit": "sex == 1 & age == 6",
    "compas": "male == 1 & age_degree >= 4 & (Hispanic == 1 | other_race == 1)",
    "law_school": "sex == 2 & race == 3",
    "communities": "FemalePctDiv >= 0.4 & recePctWhite <= 0.8",
    "imdb": 'text mentions "european" & text mentions "young"',
}


def boosting(seed: int) -> XGBClassifier:
    return XGBClassifier(n_estimators=200, max_depth=5, learning_rate=0.1, random_state=seed)


def one_hot():
    text = make_column_selector(dtype_exclude="number")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((encoder, text), remainder="passthrough")


def show(records: list[dict]) -> None:
    frame = pd.DataFrame(records)
    print(frame.round(4).to_string(index=False))
    print(
        frame.drop(columns="seed").groupby("model", sort=False).mean(numeric_only=True).round(4), flush=True
    )


def peers(
    inputs, labels, groups, seed: int, gap: float | None = None, ratio: float | None = None
) -> Iterator:
    """Each blind peer's name, and a function that fits it and returns its `predict`."""

    def exponentiated_gradient() -> Callable:
        from fairlearn.reductions import DemographicParity, ExponentiatedGradient

        # Its bounds are on each group against everyone, so they are scaled to mean the same for the pair.
        larger = groups.value_counts(normalize=True).max()
        if gap:
            parity = DemographicParity(difference_bound=gap * larger)
        else:
            parity = DemographicParity(
                ratio_bound=ratio / (larger + (1 - larger) * ratio), ratio_bound_slack=0
            )
        model = ExponentiatedGradient(boosting(seed), parity).fit(inputs, labels, sensitive_features=groups)
        return partial(model.predict, random_state=seed)

    def oxonfair() -> Callable:
        from oxonfair import DataDict, FairPredictor
        from oxonfair import group_metrics as metrics

        codes = pd.factorize(groups)[0]
        first, second = train_test_split(np.arange(len(codes)), test_size=0.3, random_state=seed)
        model = boosting(seed).fit(inputs[first], labels[first])
        guesser = boosting(seed).fit(inputs[first], codes[first])
        known = DataDict(labels[second], inputs[second], codes[second])
        # Its fast search needs each group to be the likeliest for some rows.
        is_fast = 0.05 < guesser.predict(inputs[second]).mean() < 0.95
        fair = FairPredictor(model, known, inferred_groups=guesser, use_fast=bool(is_fast))
        fair.fit(
            metrics.accuracy, metrics.demographic_parity if gap else metrics.disparate_impact, gap or ratio
        )
        return lambda rows: fair.predict(DataDict(np.zeros(len(rows)), rows, np.zeros(len(rows), int)))

    yield "fairlearn ExponentiatedGradient", exponentiated_gradient
    yield "oxonfair, groups inferred", oxonfair


def adult(given: argparse.Namespace) -> None:
    rows = pd.read_csv(ADULT).drop(columns="split").fillna("unknown")
    policy = fairlogic.parse(
        'model favourable 1\nsensitive sex\nlet label = income == ">50K"\n'
        'require abs(parity_gap(sex == "Female")) <= 0.025'
    )
    names = [name for name in rows if name not in ("income", "sex")]
    swap = {"relationship": {"Husband": "Wife", "Wife": "Husband"}}
    records = []
    for seed in SEEDS:
        known, fresh = train_test_split(rows, test_size=0.25, random_state=seed)
        labels = (known.income == ">50K").to_numpy(int)

        def note(name: str, predict: Callable, seconds: float, verdict=None, fresh=fresh, seed=seed) -> None:
            decisions = predict(fresh[names])
            rates = pd.Series(decisions).groupby(fresh.sex.to_numpy()).mean()
            figures = {
                "accuracy": np.mean(decisions == (fresh.income == ">50K")),
                "gap": abs(rates["Male"] - rates["Female"]),
                "swapped": np.mean(decisions != predict(fresh[names].replace(swap))),
            }
            records.append({"model": name, "seed": seed, **figures, "seconds": seconds, "verdict": verdict})

        model = make_pipeline(one_hot(), boosting(seed)).fit(known[names], labels)
        note("given", model.predict, 0)
        seconds, result = timed(
            partial(policy.repair, known, model, max_loss=0.1, seed=seed, seconds=SECONDS)
        )
        note("fairlogic", result.model.predict, seconds, result.verdict)
        # The peers get the same blind columns.
        merged = {"relationship": {"Wife": "Husband"}}
        encoder = one_hot().fit(known[names].replace(merged))
        inputs = encoder.transform(known[names].replace(merged))
        for name, fit in peers(inputs, labels, known.sex, seed, gap=0.025) if given.peers else ():
            seconds, predict = timed(fit)
            note(name, lambda rows, e=encoder, p=predict, m=merged: p(e.transform(rows.replace(m))), seconds)
    show(records)


def hmda(given: argparse.Namespace) -> None:
    rows = pd.read_csv(given.data / "hmda.csv.gz")
    names = list(rows.columns[4:-1])
    policy = fairlogic.parse(
        "sensitive race\nlet label = high_priced == 0\nlet decision = score >= quantile(score, 0.3)\n"
        'require ratio(race == "Black", race == "White") >= 0.7'
    )
    records = []
    for seed in SEEDS:
        known, fresh = train_test_split(rows, test_size=0.25, random_state=seed)

        def note(name: str, scores, seconds: float, verdict=None, fresh=fresh, seed=seed) -> None:
            has_scores = len(np.unique(scores)) > 2
            decisions = pd.Series(
                scores >= np.quantile(scores, 0.3) if has_scores else scores == 1, fresh.index
            )
            rates = decisions.groupby(fresh.race).mean()
            figures = {
                "ratio": rates["Black"] / rates["White"],
                "auc": roc_auc_score(fresh.high_priced == 0, scores) if has_scores else np.nan,
                "approved": decisions.mean(),
                "approved and high-priced": fresh.high_priced[decisions].mean(),
            }
            records.append({"model": name, "seed": seed, **figures, "seconds": seconds, "verdict": verdict})

        model = boosting(seed).fit(known[names], known.high_priced)
        note("given", model.predict_proba(fresh[names])[:, 0], 0)
        seconds, result = timed(partial(policy.repair, known, model, seed=seed, seconds=SECONDS))
        note("fairlogic", result.model.predict_proba(fresh[names])[:, 0], seconds, result.verdict)
        # The peers cannot fix the share approved, so they learn the given model's decisions at that share.
        pair = known[known.race.isin(["Black", "White"])]
        cut = np.quantile(model.predict_proba(known[names])[:, 0], 0.3)
        labels = (model.predict_proba(pair[names])[:, 0] >= cut).astype(int)
        for name, fit in (
            peers(pair[names].to_numpy(), labels, pair.race, seed, ratio=0.7) if given.peers else ()
        ):
            seconds, predict = timed(fit)
            note(name, np.asarray(predict(fresh[names].to_numpy())), seconds)
    show(records)


def network_tasks(given: argparse.Namespace) -> Iterator[tuple[str, str, pd.DataFrame, Callable]]:
    """Each task's name, its header, its rows, and the function from known rows to its model."""
    for name, (sensitive, _) in NETWORKS.items():
        published = Published(given.data / "published" / "testsgd", name)
        header = published.header + f"let label = `{published.domain['label']}` == 1\n"
        if name == "compas":
            header += "let race = case(" + ", ".join(f'`{race}` == 1, "{race}"' for race in RACES) + ")\n"
        header += sensitive or in_tenths(published.domain["protected"])
        yield name, header, published.rows, lambda known, own=published: own.in_torch()

    def text_model(known: pd.DataFrame):
        model = make_pipeline(TfidfVectorizer(min_df=2, sublinear_tf=True), LogisticRegression(C=10))
        return model.fit(known.text, known.sentiment)

    header = 'model "" inputs text\nsensitive gender, race, religion, age in text\n'
    header += 'let label = sentiment == "positive"'
    yield "imdb", header, pd.read_csv(given.data / "text" / "imdb_sample.csv.gz"), text_model


def networks(given: argparse.Namespace) -> None:
    """The bound is half of the top gap on the known rows. The top gap after is searched for anew."""
    for name, header, rows, make_model in network_tasks(given):
        if given.only and name not in given.only:
            continue
        records = []
        for seed in SEEDS[:1]:
            known, fresh = train_test_split(rows, test_size=0.25, random_state=seed)
            model = make_model(known)
            top = fairlogic.parse(header).mine(known, model, top=1).to_dict()["groups"][0]
            bound = round(0.5 * abs(top["value"]), 3)
            policy = fairlogic.parse(
                f"{header}\nrequire abs(parity_gap(g)) <= {bound} for g in subgroups(5%, 3)"
            )
            reports = fairlogic.parse(
                f"{header}\nreport abs(parity_gap({top['group']})), rate(decision == label)"
            )
            models = {"given": (0.0, model)}
            for method in ("testsgd", "reweigh"):
                seconds, result = timed(
                    partial(
                        policy.repair,
                        known,
                        model,
                        method=method,
                        group_aware=True,
                        seed=seed,
                        seconds=SECONDS,
                    )
                )
                models[method] = seconds, result.model
            for method, (seconds, own) in models.items():
                same, accuracy = reports.report(fresh, own).to_frame().value
                worst = abs(policy.mine(fresh, own, top=1).to_dict()["groups"][0]["value"])
                figures = {"same group": same, "top gap": worst, "accuracy": accuracy, "seconds": seconds}
                records.append({"model": method, "seed": seed, **figures})
                print(records[-1], file=sys.stderr)
        print(
            f"{name}: the paper's gap goes from {{}} to {{}}, its accuracy from {{}} to {{}}".format(
                *MITIGATED[name]
            )
        )
        show(records)


def paper(given: argparse.Namespace) -> None:
    """Table 7 on its own terms: its rule set, over samples, with the accuracy on all the rows.

    The bound is the gap that the paper reached.
    """
    for name, header, rows, make_model in network_tasks(given):
        if given.only and name not in given.only:
            continue
        gap = f"abs(parity_gap({RULE_SETS[name]}))"
        policy = fairlogic.parse(f"{header}\nrequire {gap} <= {MITIGATED[name][1]} over samples")
        reports = fairlogic.parse(f"{header}\nreport {gap} over samples\nreport rate(decision == label)")
        model = make_model(rows)
        seconds, result = timed(partial(policy.repair, rows, model, method="testsgd", seconds=SECONDS))
        print(f"{name}: the paper has {MITIGATED[name]}; repaired in {seconds:.0f} s, {result.verdict}")
        for method, own in {"given": model, "testsgd": result.model}.items():
            # These samples are drawn anew.
            value, accuracy = reports.report(rows, own, seed=1).to_frame().value
            print(f"  {method}: gap {value:.3f}, accuracy {accuracy:.3f}", flush=True)


def applicants(size: int, rng: np.random.Generator, shift: float) -> pd.DataFrame:
    sex = (rng.random(size) < 0.6).astype(int)
    rows = pd.DataFrame(rng.normal(size=(size, 4)), columns=list("abcd")).assign(sex=sex)
    rows["a"] += shift * sex
    rows["d"] += 0.8 * sex
    merit = rows.a + rows.b + 0.5 * rows.c * rows.b + 0.5 * sex - 0.8
    return rows.assign(hired=(merit + rng.logistic(size=size) * 0.7 > 0).astype(int))


def simulation(given: argparse.Namespace) -> None:
    """Tables of 1,000 to 8,000 rows, with three kinds of model and four kinds of line."""
    models = [
        LogisticRegression,
        partial(XGBClassifier, n_estimators=50, max_depth=3),
        partial(RandomForestClassifier, 40, min_samples_leaf=3),
    ]
    claims = [
        "abs(parity_gap(sex == 0)) <= 0.1",
        "impact_ratio(g) >= 0.7 for g in sex",
        "abs(equal_opportunity_gap(sex == 0)) <= 0.08",
        "rate(depends_on(sex)) <= 3%",
    ]
    records = []
    for run in range(given.runs):
        rng = np.random.default_rng(run)
        shift = rng.uniform(0, 0.8)
        known = applicants(int(rng.choice([1000, 3000, 8000])), rng, shift)
        model = models[run % 3]().fit(known.drop(columns="hired"), known.hired)
        policy = fairlogic.parse(f"sensitive sex\nlet label = hired == 1\nrequire {claims[run % 4]}")
        result = policy.repair(known, model, max_loss=0.1, seed=run)
        holds = policy.check(applicants(50_000, rng, shift), result.model).verdict == "pass"
        records.append({"verdict": result.verdict, "holds on 50,000 fresh rows": holds})
    frame = pd.DataFrame(records)
    print(pd.crosstab(*(frame[name] for name in frame)))


def main() -> None:
    parts = {part.__name__: part for part in (adult, hmda, networks, paper, simulation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder with hmda.csv.gz, text/ and published/")
    parser.add_argument("--peers", action="store_true", help="run fairlearn and oxonfair too")
    parser.add_argument("--only", nargs="+", choices=MITIGATED, help="some of the networks")
    parser.add_argument("--runs", type=int, default=96)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()
