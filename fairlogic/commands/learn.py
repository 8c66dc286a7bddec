"""`learn`: from a policy and labelled data to a short rule file, or to new weights for its rules."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from fairlogic.data.output import Writer, check_outputs, text_writer, write_files
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program
from fairlogic.learning.frontier import frontier_table
from fairlogic.learning.weights import learned_weights
from fairlogic.loading.request import Request
from fairlogic.options import LearnOptions, as_path
from fairlogic.render.plots import check_plot
from fairlogic.results.learn import LearnResult


def learn(program: Program, request: Request, options: LearnOptions) -> LearnResult:
    """Learn rules or weights, and write the program to `out`."""
    out = as_path(options.out)
    frontier = None if options.weights_only else as_path(options.frontier)
    if frontier and options.joint:
        raise error("the frontier is drawn for the rules alone, not with --joint")
    check_plot(frontier)
    outputs = [out, frontier, frontier and frontier_table(frontier)]
    check_outputs(filter(None, outputs), request.input_files(program))
    writers: dict[Path, Writer] = {}
    if options.weights_only:
        result = learned_weights(program, request, options)
    else:
        # Imported here, since the search for rules needs numba at once.
        from fairlogic.learning.learner import learned_rules

        result, writers = learned_rules(program, request, options)
    if out:
        writers = {out: text_writer(result.text), **writers}
    write_files(writers, request.input_files(program))
    return replace(result, files=list(writers))
