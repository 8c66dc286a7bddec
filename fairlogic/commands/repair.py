"""`repair`: train a model again until the policy holds, or stops improving."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from fairlogic.data.output import Writer, check_outputs, write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language.diagnostics import error, listing
from fairlogic.language.program import Program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import RepairOptions, as_path
from fairlogic.predictors.model_files import model_writer
from fairlogic.predictors.retraining import check_retrainable
from fairlogic.render.plots import check_plot, draw_frontier
from fairlogic.repair.repairing import repaired
from fairlogic.repair.search import METHODS, check_method
from fairlogic.repair.task import RepairTask
from fairlogic.results.repair import RepairResult


def repair(program: Program, request: Request, options: RepairOptions) -> RepairResult:
    """Retrain the policy's model, write the best to `out`, and compare it with the given one."""
    if options.method not in (None, *METHODS):
        raise error(f"unknown method `{options.method}`", hint=f"choose one of {listing(METHODS)}")
    out, plot = as_path(options.out), as_path(options.plot)
    check_plot(plot)
    files = list(filter(None, [out, plot]))
    check_outputs(files, request.input_files(program))
    loaded = bind_lines(load_policy(program, request))
    given = loaded.require_model().model
    check_retrainable(given.predictor, given.reading)
    if out:
        model_writer(given.predictor.model, out)
    task = RepairTask(loaded)
    check_method(task, options)

    result = replace(repaired(task, options), files=files)
    writers: dict[Path, Writer] = {}
    if out:
        writers[out] = model_writer(result.model, out)
    if plot:
        writers[plot] = partial(draw_frontier, result, plot.suffix[1:])
    write_files(writers)
    return result
