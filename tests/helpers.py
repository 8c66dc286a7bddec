import os
import re
import runpy
import shlex
import shutil
import subprocess
import threading
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import fairlogic

ROOT = Path(__file__).parent.parent
ADULT = ROOT / "examples" / "demo" / "adult.csv.gz"


def selected(**groups):
    """`A=(3, 4)` is four rows of group A, three of them with the favourable decision."""
    rows = [(name, int(row < won)) for name, (won, size) in groups.items() for row in range(size)]
    return pd.DataFrame(rows, columns=["group", "decision"])


def people(size=400, seed=0):
    """Men and group x get higher `skill`, so rules that read it are unfair to the rest."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], size),
            "race": rng.choice(["x", "y", "z"], size, p=[0.5, 0.3, 0.2]),
            "age": rng.integers(18, 70, size),
            "w": rng.integers(1, 4, size),
        }
    )
    skill = rng.random(size) * 0.7 + 0.2 * (frame.sex == "M") + 0.1 * (frame.race == "x")
    return frame.assign(skill=skill.round(3), hired=(rng.random(size) < skill).astype(int))


def check(text, data=None, **options):
    return fairlogic.parse(text).check(data=data, **options).to_dict()


def requirement(text, data=None, **options):
    (only,) = check(text, data, **options)["requirements"]
    return only


def exact(finding):
    """Each group's exact value."""
    return {r["group"]: r["exact"] and Fraction(r["exact"]) for r in finding["results"]}


def value(measure, data, before="", **options):
    (result,) = check(f"{before}\nreport {measure}", data, **options)["reports"][0]["results"]
    return result["value"]


def values(measures, data):
    """As `value` for each, from one reading of the data."""
    reports = check("".join(f"report {measure}\n" for measure in measures), data)["reports"]
    assert len(reports) == len(measures)
    return [report["results"][0]["value"] for report in reports]


def refusal(action):
    with pytest.raises(fairlogic.InputError) as caught:
        action()
    return str(caught.value)


def to_onnx(model, rows, **options):
    """The converter lags behind scikit-learn, and its newest operators are ahead of old runtimes."""
    converter = pytest.importorskip("skl2onnx", exc_type=ImportError)
    return converter.to_onnx(model, rows, target_opset={"": 17, "ai.onnx.ml": 3}, **options)


def skip_without_model_hub(run):
    if "cannot load the model huggingface:" in run.err and "OSError" in run.err:
        pytest.skip("the model hub cannot be reached")


def _serve_in_background(script, port):
    """An example's server on loopback, which ends with the tests."""
    served = runpy.run_path(script)
    server = served["Server"](("127.0.0.1", int(port)), served["Screener"])
    threading.Thread(target=server.serve_forever, daemon=True).start()


def run_shell_lines(block, cli):
    """What the lines print. Each exits 0 unless its comment says otherwise.

    Those that install have run before the tests.
    """
    printed = ""
    for line in block.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program in ("fairlogic", "python", "openssl", "cat", "pip", "make", "export")
        if program == "export":
            os.environ.update(argument.split("=", 1) for argument in arguments)
        elif arguments[-1] == "&":
            _serve_in_background(*arguments[:-1])
        elif program in ("openssl", "cat"):
            printed += subprocess.check_output([program, *arguments], encoding="utf-8")
        elif program == "python":
            with mock.patch("sys.argv", arguments):
                runpy.run_path(arguments[0], run_name="__main__")
        elif program == "fairlogic":
            expected, run = re.search(r"# exits (\d)", line), cli(*arguments)
            skip_without_model_hub(run)
            assert run.status == (int(expected[1]) if expected else 0), f"{line}\n{run.out}{run.err}"
            printed += run.err + run.out
    return printed


needs_java = pytest.mark.skipif(not shutil.which("java") and "CI" not in os.environ, reason="needs Java")
