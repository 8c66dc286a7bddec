"""`search`: inputs whose decision depends on a sensitive attribute."""

from __future__ import annotations

from dataclasses import replace

from fairlogic.auditing.searching import searched
from fairlogic.data.output import check_outputs, check_table_name, parts_writer, write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language.program import Program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import SearchOptions, as_path
from fairlogic.results.search import SearchResult


def search(program: Program, request: Request, options: SearchOptions) -> SearchResult:
    """Load the policy and search its model. With `out`, write every find to that file."""
    out = as_path(options.out)
    if out:
        check_table_name(out)
        check_outputs([out], request.input_files(program))
    loaded = bind_lines(load_policy(program, request))
    # Loading a model's library can take longer than a short search has.
    context = request.context if options.seconds is None else request.context.within(options.seconds)
    result, finds = searched(loaded, context, options)
    if not out:
        return result
    write_files({out: parts_writer(finds, out)})
    return replace(result, files=[out])
