"""`search` and `repair` on MAFT's networks and on Aequitas's model families."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from published import Published
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from timing import ADULT

import fairlogic
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.individuals.maft import zero_order_gradient
from fairlogic.individuals.prober import Prober, SearchLimits, Tuning
from fairlogic.individuals.regions import regions_reached
from fairlogic.individuals.searching import run_search
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request

NETWORKS = ("adult", "bank", "german", "diabetes", "heart", "students", "meps15")
METHODS = ("frontier", "maft", "aequitas", "random")


class Bench:
    """One model and attribute, searched below the command, without the rows that its two rates take."""

    def __init__(self, published: Published, model, attribute: str) -> None:
        policy = fairlogic.parse(f"{published.header}sensitive `{attribute}`")
        loaded = load_policy(policy._program, Request(published.rows, model))
        self.question, real = Probe.of(sensitive_dependence(loaded), loaded).question()
        self.seeds = self.question.space.nearest(real.head(20_000), np.random.default_rng(0))

    def run(
        self, method: str, queries: int, walkers: int | None = None, **tuning: float
    ) -> tuple[float, float, int]:
        """Finds for each row sent and for each second, verifying included, and the regions reached."""
        run_search(self.question, method, self.seeds, SearchLimits(queries // 20), 1, walkers)
        outcome = run_search(
            self.question, method, self.seeds, SearchLimits(queries), 0, walkers, Tuning(**tuning)
        )
        found = outcome.pairs_found.count
        reached = regions_reached(self.question, outcome.pairs_found.chunks())
        return found / (outcome.queries + outcome.verifications), found / outcome.seconds, reached

    def row(self, title: str, queries: int) -> None:
        cells = ("{:.3f} · {:,.0f} · {:,}".format(*self.run(method, queries)) for method in METHODS)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def adult(given: argparse.Namespace) -> None:
    """The whole command, with every row counted by the model itself, and every find asked again."""
    published = Published(given.data / "maft", "adult")
    model = published.in_torch()
    sent = []
    model.register_forward_pre_hook(lambda _, inputs: sent.append(len(inputs[0])))
    policy = fairlogic.parse(f"{published.header}sensitive sex")
    for method, queries in [("frontier", 200_000), *((method, 2_000_000) for method in METHODS)]:
        sent.clear()
        result = policy.search(published.rows, model, method=method, queries=queries)
        rows_sent = sum(sent)
        finds = result.frame
        first, second = (
            policy.predict(rows, model, reasons=False).frame.decision
            for rows in (finds, finds.assign(sex=finds.sex_other))
        )
        figures = f"{result.found / rows_sent:.3f} finds a row, {(first == second).sum()} false"
        figures += f", {result.regions_reached} regions"
        print(f"{method}, {queries:,} queries and {rows_sent:,} rows sent: {figures}", flush=True)


def aequitas(given: argparse.Namespace) -> None:
    """Its three variants, by the number of walkers and the size of the offsets."""
    published = Published(given.data / "maft", "adult")
    bench = Bench(published, published.in_torch(), "sex")
    for walkers, offset in [(None, 0.001), (None, 0.0001), (None, 0.01), (30, 0.001)]:
        yields = [
            bench.run(method, 300_000, walkers, direction_offset=offset, column_offset=offset)[0]
            for method in ("aequitas-random", "aequitas-semi", "aequitas")
        ]
        print(f"{walkers or 'all'} walkers, offsets of {offset}: {np.round(yields, 3)}", flush=True)


def networks(given: argparse.Namespace) -> None:
    for published in (Published(given.data / "maft", name) for name in NETWORKS):
        for attribute in published.domain["protected"][:1]:
            Bench(published, published.in_torch(), attribute).row(f"{published.name}, {attribute}", 300_000)


def gradients(given: argparse.Namespace) -> None:
    import torch

    for published in (Published(given.data / "maft", name) for name in NETWORKS):
        bench = Bench(published, model := published.in_torch(), published.domain["protected"][0])
        prober, points = Prober(bench.question, SearchLimits(), np.random.default_rng(0)), bench.seeds[:1000]
        inputs = torch.tensor(points, dtype=torch.float32, requires_grad=True)
        (model(inputs)[:, -1] - 0.5).abs().sum().backward()
        true = inputs.grad.numpy()[:, prober.movable]
        ours = zero_order_gradient(prober, points) / prober.space.step[prober.movable]
        lengths = np.linalg.norm(true, axis=1) * np.linalg.norm(ours, axis=1)
        print(f"{published.name}: mean cosine {((true * ours).sum(axis=1) / (lengths + 1e-30)).mean():.3f}")


def families(given: argparse.Namespace) -> None:
    published = Published(given.data / "testsgd", "census")
    forest, tree = RandomForestClassifier(50, random_state=0), DecisionTreeClassifier(random_state=0)
    models = {
        "SVM": make_pipeline(StandardScaler(), LinearSVC()),
        "MLP": make_pipeline(StandardScaler(), MLPClassifier((32, 16), early_stopping=True, random_state=0)),
        "forest": forest,
        "tree": tree,
        "ensemble": VotingClassifier([("forest", forest), ("tree", tree)], voting="soft"),
    }
    for name, model in models.items():
        model.fit(published.rows.drop(columns="income"), published.rows.income)
        Bench(published, model, "sex").row(f"census, sex, {name}", 300_000)


def repair(given: argparse.Namespace) -> None:
    """The written model is measured on rows that neither it nor the repair has seen."""
    rows = pd.read_csv(ADULT).drop(columns=["fnlwgt", "education", "native_country"]).dropna()
    train, test = (rows[rows.split == part].drop(columns="split") for part in ("train", "test"))
    texts, inputs = list(train.select_dtypes(exclude="number").columns[:-1]), train.drop(columns="income")
    encoding = make_column_transformer((OrdinalEncoder(), texts), remainder="passthrough")
    learners = {
        "boosting": HistGradientBoostingClassifier(random_state=0),
        "forest": RandomForestClassifier(100, max_depth=12, random_state=0),
    }
    header = 'sensitive sex\nlet label = income == ">50K"\n'
    cases = {
        n: (header, make_pipeline(encoding, m).fit(inputs, train.income), train, test)
        for n, m in learners.items()
    }
    published = Published(given.data / "maft", "adult")
    coded = published.rows
    header = f"{published.header}sensitive sex\nlet label = income == 1\n"
    cases["network"] = (
        header,
        published.in_keras(),
        coded[coded.split != "test"],
        coded[coded.split == "test"],
    )
    for name, (header, model, train, test) in cases.items():
        policy, cells = fairlogic.parse(f"{header}report rate(depends_on(sex)), rate(decision == label)"), []
        for method in (None, "copies", "aequitas", "maft"):
            repaired = policy.repair(train, model, method=method).model if method else model
            rate, accuracy = (
                r["value"] for r in policy.report(test, repaired).to_dict()["reports"][0]["results"]
            )
            cells.append(f"{rate:.2%} · {accuracy:.4f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (adult, aequitas, networks, gradients, families, repair)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="the folder with maft/ and testsgd/")
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()
