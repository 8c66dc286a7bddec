"""Trains the actor-critic's networks across generated tasks, and writes them to models/actor.json."""

import argparse
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import planted

import fairlogic
from fairlogic.structure import actor_critic

# The tasks that the actor is judged on have seeds below 100.
FIRST_SEED = 1000


def noisy_task(seed: int) -> planted.Task:
    """Like a real table: many weak and correlated columns, no exact rule, and a bound on a gap."""
    rng = np.random.default_rng(seed)
    group = rng.random(4000) < 0.4
    x = rng.normal(size=(4000, 10)) @ (np.eye(10) + rng.normal(0, 0.15, (10, 10))) + np.outer(
        group, rng.normal(0, 0.4, 10)
    )
    merit = x @ rng.normal(0, 0.6, 10) + x[:, 0] * x[:, 1] + 2 * (x[:, 2] > 1.5) + rng.logistic(size=4000)
    rows = pd.DataFrame(x.round(1)).add_prefix("x").assign(group=group, label=merit > 0.5)
    policy = fairlogic.parse("sensitive group\nrequire abs(parity_gap(group)) <= 0.05")
    return planted.Task("noisy", policy, rows, lambda result: False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    networks = actor_critic.Networks()
    for seed in range(FIRST_SEED, FIRST_SEED + parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as folder:
            tasks = [planted.table_task(kind, seed) for kind in planted.TABLES]
            tasks.insert(3, noisy_task(seed))
            tasks += [planted.friends_task(seed, Path(folder)), noisy_task(seed + FIRST_SEED)]
            for task in tasks:
                with mock.patch.multiple(actor_critic, trained_networks=lambda: networks, LEARNING_RATE=0.03):
                    result = task.policy.learn(
                        task.data, evaluations=100 if task.data is None else 400, seed=seed
                    )
                print(f"{seed} {task.kind}: {'solved' if task.solves(result) else 'not solved'}", flush=True)
    weights = {
        name: values.double().numpy().round(3).tolist() for name, values in networks.state_dict().items()
    }
    actor_critic.WARM_START.write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    main()
