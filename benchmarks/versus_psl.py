"""fairlogic beside PSL 2.4, each as a whole process with its default settings.

PSL needs Java and its jar: `pip install --no-deps pslpython==2.4.1`, or pass --jar.
"""

import argparse
import importlib.util
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import psl_workloads
from timing import Process, run_process

import fairlogic
from fairlogic.hlmrf.problem import SolverOptions
from fairlogic.hlmrf.solving import solve
from fairlogic.language.program import load_program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request

WORKLOADS = {"classify": psl_workloads.classify, "links": psl_workloads.links}
PSL_SECONDS = 400


def make(folder: Path, name: str, size: int, seed: int = 0, linear: bool = False) -> Path:
    model, predicates = WORKLOADS[name](size, random.Random(seed))
    psl_workloads.write(folder, model.replace(" ^2", "") if linear else model, predicates)
    return folder / "config.json"


def ours(command: str, program: Path, *flags: str, environment: dict[str, str] | None = None) -> Process:
    out = program.parent / ("learned.psl" if command == "learn" else "ours")
    run = run_process(
        [sys.executable, "-m", "fairlogic", command, program, "--out", out, "--json", *flags], environment
    )
    assert run.status == 0, run.output
    return run


def theirs(config: Path, jar: Path, **options: object) -> Process:
    settings = {"runtime.inference.output.results.dir": str(config.parent / "psl"), **options}
    copy = config.with_name("psl.json")
    copy.write_text(json.dumps({**json.loads(config.read_text()), "options": settings}))
    return run_process(["timeout", str(PSL_SECONDS), "java", "-jar", jar, copy])


def read_values(file: Path) -> dict[str, float]:
    return {
        key: float(value)
        for key, _, value in (line.rpartition("\t") for line in file.read_text().splitlines())
    }


def compare(folder: Path, name: str, linear: bool, size: int, jar: Path) -> None:
    config = make(folder, name, size, linear=linear)
    runs = [ours("infer", config) for _ in range(2)]
    psl = theirs(config, jar)
    runs.append(ours("infer", config))
    seconds, document = median(run.seconds for run in runs), json.loads(runs[0].output)

    # The reference is solved until its duality gap certifies it.
    problem = load_policy(load_program(config), Request()).rules.problem
    best = solve(problem, SolverOptions(gap=1e-8 if linear else 1e-13, feasibility=1e-8))
    print(f"{name}, {'linear' if linear else 'squared'}: {document['ground_rules']:,} ground rules")
    order = read_values(next((folder / "ours").iterdir()))
    answers = {"fairlogic": (seconds, runs[0].megabytes, order)}
    if psl.status == 0:
        answers["PSL"] = psl.seconds, psl.megabytes, read_values(next((folder / "psl").iterdir()))
    for who, (taken, megabytes, found) in answers.items():
        values = np.array([found[key] for key in order])
        print(
            f"  {who:9} {taken:6.2f} s {megabytes:5.0f} MB  objective {problem.objective(values):.3f}"
            f"  largest error {np.abs(values - best.values).max():.1e}"
            f"  violation {problem.violation(values):.0e}"
        )
    ending = "" if psl.status == 0 else f" (PSL stopped unfinished after {psl.seconds:.0f} s)"
    print(
        f"  optimum {problem.objective(best.values):.3f}; {psl.seconds / seconds:.1f} times as fast{ending}"
    )


def first_run(folder: Path) -> None:
    config, empty_cache = make(folder, "classify", 1000), {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first, second = (ours("infer", config, environment=empty_cache).seconds for _ in range(2))
    print(f"the first run compiles for {first - second:.1f} s")


def scaling(folder: Path, size: int) -> None:
    for name in WORKLOADS:
        for scale in (1, 10):
            run = ours("infer", make(folder, name, size * scale))
            document = json.loads(run.output)
            work = f"{document['ground_rules']:,} ground rules, {document['iterations']} iterations"
            print(f"{name}: {work}, {run.seconds:.1f} s, {run.megabytes:.0f} MB")


def parity(folder: Path, targets: int) -> None:
    rng = np.random.default_rng(0)
    is_protected = rng.random(targets) < 0.3
    merit = (rng.random(targets) * np.where(is_protected, 0.7, 1)).round(4)
    predicates = {
        "Merit/1": {"observations": list(enumerate(merit.tolist()))},
        "Protected/1": {"observations": [(person,) for person in np.flatnonzero(is_protected).tolist()]},
        "Admit/1": {"targets": [(person,) for person in range(targets)]},
    }
    rules = """3: Merit(P) -> Admit(P) ^2
1: !Admit(P) ^2
Admit(+A) / |A| - Admit(+B) / |B| <= 0.01 . {A: !Protected(A)} {B: Protected(B)}
"""
    psl_workloads.write(folder, rules, predicates)
    run = ours("infer", folder / "config.json")
    values = np.array(list(read_values(folder / "ours" / "Admit.tsv").values()))
    gap = values[~is_protected].mean() - values[is_protected].mean()
    print(f"parity within 0.01 on {targets:,}: {run.seconds:.1f} s, {run.megabytes:.0f} MB, gap {gap:.7f}")


def learning(folder: Path, size: int, jar: Path) -> None:
    """The truth is each node's likeliest label under planted weights. Learning starts from other weights."""
    planted, start = [0.3, 4.0, 0.1], [4.0, 0.3, 2.0]

    def with_weights(weights: list[float]) -> str:
        lines = psl_workloads.CLASSIFY_MODEL.splitlines()
        return "\n".join(
            [*(f"{w}:{line.partition(':')[2]}" for w, line in zip(weights, lines, strict=False)), lines[-1]]
        )

    train, test = (make(folder / name, "classify", size, seed) for seed, name in enumerate(["train", "test"]))
    rng = np.random.default_rng(0)
    for config in (train, test):
        config.with_name("model.psl").write_text(with_weights(planted))
        atoms = fairlogic.load(config).infer().atoms["Label"]
        noisy = atoms.value + rng.normal(0, 0.01, len(atoms))
        atoms["value"] = (noisy == noisy.groupby(atoms.A1).transform("max")).astype(int)
        atoms.to_csv(config.with_name("label_truth.tsv"), sep="\t", header=False, index=False)
    train.with_name("model.psl").write_text(with_weights(start))

    def held_out(rules: str) -> str:
        test.with_name("model.psl").write_text(rules)
        return f"held-out accuracy {fairlogic.load(test).infer().evaluations[0]['categorical_accuracy']:.4f}"

    print(f"planted weights: {held_out(with_weights(planted))}")
    print(f"starting weights: {held_out(with_weights(start))}")
    for method in ("loss", "perceptron"):
        run = ours("learn", train, "--weights-only", "--method", method)
        learned = train.with_name("learned.psl").read_text()
        print(f"  fairlogic, {method}: {run.seconds:.1f} s, {held_out(learned)}")
    model = train.with_name("psl-learned.psl")
    psl = theirs(
        train,
        jar,
        **{"runtime.learn": True, "runtime.inference": False, "runtime.learn.output.model.path": str(model)},
    )
    outcome = held_out(model.read_text()) if model.exists() else "unfinished"
    print(f"  PSL, its perceptron: {psl.seconds:.1f} s, {outcome}")


def main() -> None:
    parts = ["compile", "squared", "linear", "scaling", "parity", "learning"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; all by default")
    parser.add_argument("--jar", type=Path)
    parser.add_argument("--ground-rules", type=int, default=1_000_000)
    given = parser.parse_args()
    package = importlib.util.find_spec("pslpython")
    if not (given.jar or package) or not shutil.which("java"):
        parser.error("PSL needs Java, and pslpython or --jar")
    jar, size = given.jar or Path(package.origin).with_name("psl-runtime.jar"), given.ground_rules
    for part in given.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if part in ("squared", "linear"):
                for name in WORKLOADS:
                    compare(folder / name, name, part == "linear", size, jar)
            else:
                {
                    "compile": first_run,
                    "scaling": lambda folder: scaling(folder, size),
                    "parity": lambda folder: parity(folder, size),
                    "learning": lambda folder: learning(folder, size // 10, jar),
                }[part](folder)


if __name__ == "__main__":
    main()
