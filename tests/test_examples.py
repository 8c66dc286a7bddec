"""Runs the commands in each example's README."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ADULT, ROOT, run_shell_lines
from sampling import TAKES_ALL


def stand_in_for_users_files(folder):
    """Made-up files in the form of those that may not ship."""
    rng = np.random.default_rng(0)
    counts = ["priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"]
    people = pd.DataFrame(rng.poisson(2, (300, 4)), columns=counts).assign(
        age=rng.integers(18, 70, 300),
        sex=rng.choice(["Female", "Male"], 300),
        race=rng.choice(["African-American", "Caucasian"], 300),
        c_charge_degree=rng.choice(["F", "M"], 300),
    )
    people.assign(two_year_recid=(people.priors_count > 2).astype(int)).to_csv(
        folder / "compas.csv", index=False
    )
    ratings = [
        (user, item, 1 + user % 2 + item % 3 + rng.integers(2)) for user in range(50) for item in range(20)
    ]
    (folder / "u.data").write_text(
        "".join(f"{user}\t{item}\t{rating}\t0\n" for user, item, rating in ratings)
    )
    (folder / "u.user").write_text("".join(f"{user}|30|{'FMM'[user % 3]}|other|0\n" for user in range(50)))


NAMES = sorted(folder.name for folder in (ROOT / "examples").iterdir())
LONG = {name: pytest.param(name, marks=pytest.mark.long) for name in ("learn-reviews", "model", "sentiment")}


@pytest.mark.parametrize("name", [LONG.get(name, name) for name in NAMES])
def test_example(name, tmp_path, monkeypatch, cli):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples") / name
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(folder)
    stand_in_for_users_files(folder)
    blocks = re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    if name == "sentiment":
        # The network takes long over each sentence.
        pd.read_csv("sentences.csv")[1::6].to_csv("sentences.csv", index=False)
    if name in ("model", "learn-tables") and not TAKES_ALL:
        pd.read_csv(ADULT)[::6].to_csv("../demo/adult.csv.gz", index=False)
    # The whole search for a shipped model takes minutes.
    lines = re.sub(r"(?= --out \.\./\.\./models/)", " --evaluations 30", blocks[0])
    run_shell_lines(
        lines.replace("--queries 50000", "--queries 5000").replace("policy.fl --top 5", "policy.fl --top 1"),
        cli,
    )
