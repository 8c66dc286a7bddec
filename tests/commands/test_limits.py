"""Past a limit the refusal is quick and clear; and no damaged file gives anything but a refusal."""

import io
import json
import lzma
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, people
from sampling import rounds

import fairlogic
from fairlogic.editing.formatter import formatted
from fairlogic.language.diagnostics import Source

# Set FUZZ_ROUNDS for a longer run.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", rounds(50, 150)))
DATA = 'data "d.csv"\n'


def bomb():
    """It says that it holds 8 GB."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("schema.json", "{}")
        archive.filelist[0].file_size = 8 << 30
    return file.getvalue()


EXCESSES = {
    "size": ({"p.fl": "report count(true)\n" * 60_000}, "1,000,000 characters"),
    "endless": ({"p.fl": 'use "/dev/zero"'}, "no file"),
    "nesting": ({"p.fl": "require " + "(" * 100_000 + "!" * 100_000 + "x" + ")" * 100_000}, "levels deep"),
    "use": ({f"p{n or ''}.fl": f'use "p{n + 1}.fl"' for n in range(2000)}, "levels deep"),
    "let": ({"p.fl": DATA + "let a = b\nlet b = a\nreport mean(a)"}, "in terms of itself"),
    "long let": ({"p.fl": DATA + "".join(f"let a{n} = a{n + 1}\n" for n in range(5000))}, "limit"),
    "groups": ({"p.fl": DATA + "report count(g) for g in x"}, "30,000 groups"),
    "cases": ({"p.fl": DATA + "report count(g & h) for g in y for h in y"}, "combinations of groups"),
    "groundings": (
        {
            "p.fl": 'predicate A(X) targets "a.tsv"\n1: A(X) & A(Y) & A(Z) -> !A(X)\n'
            "let score = A(X)\nreport mean(score)",
            "a.tsv": "\n".join(map(str, range(5000))),
        },
        "limit",
    ),
    "model": ({"p.fl": DATA + 'model "m.skops"', "m.skops": bomb()}, "limit of 4 GB"),
    "workbook": ({"p.fl": 'data "b.xlsx"', "b.xlsx": bomb()}, "passes 1 GB"),
    "aliases": (
        {
            "p.fl": 'use "c.yaml"',
            "c.yaml": "options:\n  a0: &a0 [1]\n"
            + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
            + "rules: *a60",
        },
        "error",
    ),
}
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from fairlogic.__main__ import main
main()
"""


@pytest.mark.sampled(4)
@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("name", EXCESSES)
def test_past_a_limit_under_a_cap_on_memory_and_time(name, files):
    contents, message = EXCESSES[name]
    files({"d.csv": "x,y\n" + "".join(f"{n},{n % 1000}\n" for n in range(30_000)), **contents})
    run = subprocess.run([sys.executable, "-c", CAPPED, "check", "p.fl"], capture_output=True, text=True)
    assert (run.returncode, message in run.stderr, "Traceback" in run.stderr) == (2, True, False), run.stderr[
        -500:
    ]


def mutated(text, others, rng):
    tokens = re.findall(r'"[^"\n]*"|\w+|\s+|.', text)
    spare = re.findall(r'"[^"\n]*"|\w+|\S', " ".join(others))
    spare += ["0", "-1", "1e308", '""', "\n", "null", "[]", "{}", "é", "`"]
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(tokens))
        tokens[place : place + rng.choice([0, 1, 1, 3])] = rng.choices(spare, k=rng.choice([0, 1, 1, 2]))
    return "".join(tokens)


POLICIES = [
    """data "d.csv" missing "?" weight w where age > 20
sensitive sex, race
sensitive age bins 3
let decision = hired
let label = skill > 0.5
require "a": 0.8 <= impact_ratio(g) <= 2 for g in sex * race, {age in 1..40} if share(g) >= 2% at 95%""",
    """data "d.csv"
sensitive sex
let decision = skill > median(skill)
let f(g) = max(count(h) for h in peers(g)) / 2
report f(g), mean(age given !g) for g in sensitive
prefer 1: abs(parity_gap(g)) < 0.1 for g in subgroups(5%, 2)""",
    """data "d.csv"
assume age in 18..70
1: race in {"x"} & age > 30 -> score ^2
0.5: score <= 0.2
age < 19 -> !score .
require rate(depends_on(race, by 0.1)) <= 1%
require age < 20 -> !depends_on(race) over inputs
report rate(decision) over samples""",
]


@pytest.mark.parametrize("number", range(len(POLICIES)))
def test_fuzzed_rule_files(number, files):
    files({"d.csv": people(60).to_csv(index=False)})
    rng, ran, refused = random.Random(number), 0, 0
    for text in (mutated(POLICIES[number], POLICIES, rng) for _ in range(3 * ROUNDS)):
        print(text)
        try:
            policy = fairlogic.parse(text)
            laid_out = formatted(Source("a", text))
            result = policy.check()
        except (fairlogic.InputError, fairlogic.InfeasibleError) as refusal:
            assert str(refusal).strip()
            refused += 1
        else:
            assert str(fairlogic.parse(laid_out)) == str(policy)
            ran += bool(json.dumps(result.to_dict(), allow_nan=False))
    assert ran > ROUNDS / 20
    assert refused > ROUNDS


@pytest.mark.parametrize("name", ["config.json", "model.psl", "knows.tsv"])
def test_fuzzed_psl_programs(name, tmp_path):
    folder, rng, refused = shutil.copytree(ROOT / "examples" / "psl", tmp_path / "psl"), random.Random(0), 0
    original = (folder / name).read_text()
    for text in (mutated(original, [original], rng) for _ in range(ROUNDS)):
        print(text)
        (folder / name).write_text(text, encoding="utf-8")
        try:
            fairlogic.load(folder / "config.json").infer(max_iterations=50)
        except fairlogic.InputError:
            refused += 1
    assert refused > ROUNDS / 4


@pytest.mark.parametrize("name", ["proofs.json.xz", "certificate.json"])
def test_fuzzed_proofs_and_certificates_never_pass(name, tmp_path):
    folder, rng = (
        shutil.copytree(ROOT / "tests" / "stored", tmp_path / "stored") / "certificate",
        random.Random(0),
    )
    pack, unpack = (lzma.compress, lzma.decompress) if name.endswith("xz") else (bytes, bytes)
    original = json.loads(unpack((folder / name).read_bytes()))
    judged = 0
    for _ in range(ROUNDS // 10):
        document = place = json.loads(json.dumps(original))
        while isinstance(place, dict | list) and place and (place is document or rng.random() < 0.9):
            parent, key = place, rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
            place = parent[key]
        parent[key] = rng.choice(
            [
                own
                for own in (None, -1, 7, 10**400, 0.5, "", "nan", "age >", "skill", [], {}, True)
                if own != place
            ]
        )
        print(key, parent[key])
        (folder / name).write_bytes(pack(json.dumps(document).encode()))
        try:
            assert fairlogic.recheck(folder).verdict == "fail"
            judged += 1
        except fairlogic.InputError:
            continue
    assert judged > ROUNDS / 20


def test_a_certificate_runs_no_code_without_trust(files, cli):
    files(
        {
            "d.csv": "x\n1\n",
            "evil.py": "open('ran', 'w')\nmodel = lambda rows: rows.x",
            "p.fl": DATA + 'model "evil:model"',
        }
    )
    assert cli("certify", "p.fl", "--out", ".", "--trust").status == 3
    os.remove("ran")  # noqa: PTH107
    del sys.modules["evil"]
    assert "--trust" in cli("recheck", ".").err
    assert not (files({}) / "ran").exists()
