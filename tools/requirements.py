"""Prints what users can install with fairlogic, extras included, as a requirements file for pip.

With `lowest`, each package is pinned to the lower bound that pyproject.toml states for it.
A package that has a smaller build without GPU support is replaced by that build.
"""

import argparse
import platform
import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
BOUNDED = re.compile(r"(?P<name>[\w.-]+)(?P<extras>\[.*\])?>=(?P<bound>[\w.]+)(?P<limits>,[^;]+)?")
HAS_CPU_BUILD = {
    "tensorflow": sys.platform == "linux" and platform.machine() == "x86_64",
    "xgboost": sys.platform != "darwin",
}


def requirements() -> list[str]:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    extras = [listed for name, listed in project["optional-dependencies"].items() if name != "dev"]
    return sorted(set(project["dependencies"]).union(*extras))


def line(requirement: str, lowest: bool, torch: str | None) -> str:
    if not (match := BOUNDED.fullmatch(requirement)):
        sys.exit(f"pyproject.toml: write {requirement} as name>=version, with any other limits after it")
    name, extras, bound, limits = match.groups("")
    if name == "torch" and torch:
        print(f"{requirement} is NOT tested: torch is set to {torch}", file=sys.stderr)
        return "# torch is left out" if torch == "none" else f"torch=={torch}"
    if HAS_CPU_BUILD.get(name):
        name += "-cpu"
    return f"{name}{extras}{'==' if lowest else '>='}{bound}{limits}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", choices=["lowest", "newest"])
    parser.add_argument("--torch", help="a version of torch to take instead, or none to leave it out")
    options = parser.parse_args()
    print("\n".join(line(each, options.versions == "lowest", options.torch) for each in requirements()))


if __name__ == "__main__":
    main()
