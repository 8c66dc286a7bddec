"""`predict`: each row's score and decision from the model or the rules alone."""

from __future__ import annotations

from fairlogic.data.output import parts_writer, write_files
from fairlogic.language.diagnostics import error, raise_errors
from fairlogic.language.program import Program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import PredictOptions, as_path
from fairlogic.prediction.predicting import Prediction
from fairlogic.results.base import PredictResult


def predict(program: Program, request: Request, options: PredictOptions) -> PredictResult:
    """Score and decide every row, and write the rows with those columns to the file `out`."""
    loaded = load_policy(program, request, predicting=True, in_parts=True)
    if not loaded.has_model:
        raise_errors(loaded.warnings)
        hint = "write rules about `score`, or name a `model`"
        raise error(f"{program.source.name} has nothing that predicts", hint=hint)
    prediction = Prediction(loaded, request, options.reasons)
    out = as_path(options.out)
    if out:
        write_files({out: parts_writer(prediction.parts(as_read=False), out)}, request.input_files(program))
    return prediction.result(files=[out] if out else [])
