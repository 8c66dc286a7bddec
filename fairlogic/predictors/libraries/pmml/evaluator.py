"""PMML4S, which evaluates PMML in a Java process of its own. pypmml brings it.

pypmml's own gateway takes calls from any local user, and rounds numbers to ten digits, so it is not used.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, refusal
from fairlogic.predictors.libraries.pmml.document import NUMBER_TYPES, typed

# In place of a field's type: its cells are rounded to 32 bits.
SINGLE = "single"
_JAVA_HINT = (
    "install it with   apt-get install default-jre-headless   or   conda install -c conda-forge openjdk"
)


@cache
def _gateway(process: int) -> Any:
    """One for each process, since a forked one must not share its connection."""
    if (package := find_spec("pypmml")) is None or package.origin is None:
        raise ModuleNotFoundError(name="pypmml")
    from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

    home = os.environ.get("JAVA_HOME")
    if not (java := (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")):
        message = "a PMML model needs Java, which is not installed"
        raise InputError(
            refusal(Code.MISSING_PACKAGE, message, hint=_JAVA_HINT, package="java", extra="pmml")
        )
    jars = str(Path(package.origin).parent / "jars" / "*")
    port, token = launch_gateway(classpath=jars, java_path=java, die_on_exit=True, enable_auth=True)
    return JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))


def _called(function: Any, *arguments: Any) -> Any:
    from py4j.protocol import Py4JJavaError

    try:
        return function(*arguments)
    except Py4JJavaError as failure:
        raise ValueError(failure.java_exception.getMessage() or failure.java_exception.toString()) from None


@lru_cache(maxsize=512)
def _loaded(process: int, text: str) -> Any:
    return _called(_gateway(process).jvm.org.pmml4s.model.Model.fromString, text)


def classes_of(text: str) -> list[Any]:
    """Those of a document's model. A regression has none."""
    return [own.toVal() for own in _called(_loaded(os.getpid(), text).classes)]


def evaluated(text: str, rows: Any, types: Mapping[str, str]) -> dict[str, list[Any]]:
    """Each output of a document for a pandas frame, whose columns are those of `types`, in order."""
    cells = [_cells(column, kind) for (_, column), kind in zip(rows.items(), types.values(), strict=True)]
    # A blank is left out, since PMML4S reads a null truth value or whole number as a value.
    records = [
        {name: cell for name, cell in zip(types, row, strict=True) if cell is not None}
        for row in zip(*cells, strict=True)
    ]
    answers = json.loads(_called(_loaded(os.getpid(), text).predict, json.dumps(records, allow_nan=False)))
    return {name: [answer[name] for answer in answers] for name in answers[0]}


def _cells(column: Any, data_type: str) -> list[Any]:
    """In the field's type, since PMML4S would take a cell of another for a blank."""
    if data_type in (*NUMBER_TYPES, SINGLE):
        column = column.astype("float32" if data_type == SINGLE else "float64").astype("float64")
    cells: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    # pandas holds a code such as 7 as 7.0 once its column has a blank.
    cells = [
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
        for cell in cells
    ]
    if data_type == "boolean":
        if others := [cell for cell in cells if cell is not None and typed(str(cell), data_type) is None]:
            raise ValueError(f"{column.name} must be true or false, and is {others[0]!s:.40}")
        return [cell if cell is None else typed(str(cell), data_type) for cell in cells]
    return cells
