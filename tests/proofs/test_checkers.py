"""Whatever a proof says, a checker accepts it only for a claim that trying every input confirms."""

from collections import Counter
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from small_forms import MAKERS, is_true, random_claim

from fairlogic.evaluation.proving.table import system_for
from fairlogic.proofs.split_trees import Rejected
from fairlogic.runtime.context import RunContext

FORMS = pytest.mark.parametrize("make", MAKERS)


def is_accepted(form, obligation, proof):
    try:
        system_for(form).checker(form).check(obligation, proof)
    except Rejected:
        return False
    return True


@cache
def claims(make):
    """The true claims with their proofs, and the false ones."""
    rng = np.random.default_rng(0)
    proved, false = [], []
    for seed in range(90):
        form, obligation = make(seed), random_claim(rng)
        if not is_true(form, obligation):
            false.append((form, obligation))
        elif proof := system_for(form).prover(form, obligation, RunContext()).decide(5, RunContext()).proof:
            proved.append((form, obligation, proof))
    assert min(len(proved), len(false)) >= 10
    return proved, false


def random_proof(rng):
    """A well-formed split tree, whose boxes are closed for any reason."""
    splits = [[name, int(rng.integers(2)), float(rng.integers(5)), f"{rng.integers(8):x}"] for name in "abcs"]

    def steps(depth):
        if depth == 0 or rng.random() < 0.3:
            return [int(rng.integers(4))]
        return [4 + int(rng.integers(8)), *steps(depth - 1), *steps(depth - 1)]

    return {"splits": splits, "steps": steps(3)}


@FORMS
def test_the_provers_proofs_are_accepted(make):
    assert all(is_accepted(*claim) for claim in claims(make)[0])


@FORMS
def test_no_borrowed_or_random_proof_shows_a_false_claim(make):
    rng = np.random.default_rng(1)
    proved, false = claims(make)
    for form, obligation in false:
        proofs = [*(proof for *_, proof in proved[:5]), *(random_proof(rng) for _ in range(5))]
        assert not any(is_accepted(form, obligation, proof) for proof in proofs)


@FORMS
def test_a_proof_is_accepted_of_another_model_only_if_the_claim_is_true_of_it(make):
    rng = np.random.default_rng(2)
    outcomes = Counter()
    for seed in range(40):
        form, obligation = make(seed), random_claim(rng)
        proof = system_for(form).prover(form, obligation, RunContext()).decide(5, RunContext()).proof
        for amount in (-4, -1, 1, 4) if proof else ():
            other = form.shifted(amount, 0)
            outcomes[is_accepted(other, obligation, proof), is_true(other, obligation)] += 1
    assert outcomes[True, False] == 0 < min(outcomes[True, True], outcomes[False, False])


@FORMS
@pytest.mark.parametrize(
    "damage",
    [
        lambda tree: tree["steps"].pop(),
        lambda tree: tree["steps"].append(3),
        lambda tree: tree["steps"].insert(0, -1),
        lambda tree: tree["steps"].insert(0, 4 + 2 * len(tree["splits"])),
        lambda tree: tree.update(steps=list(map(float, tree["steps"]))),
        lambda tree: tree["splits"].append(["no such column", 0, 1.0, "0"]),
        lambda tree: tree.pop("splits"),
    ],
)
def test_a_malformed_proof_is_rejected(make, damage):
    form, obligation, proof = max(claims(make)[0], key=lambda claim: len(claim[2]["steps"]))
    proof = deepcopy(proof)
    damage(proof)
    assert not is_accepted(form, obligation, proof)
