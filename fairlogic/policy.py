"""The Python face: a policy, and a method for each command.

A method imports its own command where that would slow the start of `check` and `infer`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from fairlogic.auditing import checking as check
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.inference import joint as infer
from fairlogic.inference.resolving import Bounds, Weights, new_weights, with_bounds
from fairlogic.language.diagnostics import Source, error, missing_package
from fairlogic.language.printer import show_all
from fairlogic.language.program import PSL_CONFIGS, Program, load_program, parse_program, with_psl_data
from fairlogic.learning.weights import learn_rule_weights
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, run_context, solver_options
from fairlogic.options import (
    CertifyOptions,
    ExplainOptions,
    LearnOptions,
    MineOptions,
    RepairOptions,
    SearchOptions,
    VerifyOptions,
)
from fairlogic.prediction import predicting as predict
from fairlogic.render.junit import reporting_errors
from fairlogic.results.base import CheckResult, PredictResult, ReportResult
from fairlogic.results.certificates import CertifyResult, RecheckResult
from fairlogic.results.compare import CompareResult
from fairlogic.results.explain import ExplainResult
from fairlogic.results.export import ExportResult
from fairlogic.results.infer import InferResult
from fairlogic.results.learn import LearnResult
from fairlogic.results.mine import MineResult
from fairlogic.results.repair import RepairResult
from fairlogic.results.search import SearchResult
from fairlogic.results.verify import VerifyResult
from fairlogic.runtime.context import Progress, RunContext
from fairlogic.runtime.workers import ClusterError, workers_at

FilePath = str | os.PathLike[str]


class _Unstated(int):
    """A default that can be told from the same number given by the caller."""


# Unless the caller states a length, longer conditions are grown where these fail.
_USUAL_LENGTH = _Unstated(12)


class Policy:
    """A parsed rule file. Make one with `load` or `parse`.

    In every method, `data` (a path or any data frame) and `model` (a path, a fitted model, a
    function or another `Policy`) replace those that the file names. `trust` allows a model file
    that can run code, `seconds` limits the solver, and `progress` is called with short messages.
    `cluster` is a Dask client, its scheduler's address, or "local".
    """

    def __init__(self, program: Program) -> None:
        self._program = program

    def check(
        self,
        data: object = None,
        model: object = None,
        *,
        junit: FilePath | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> CheckResult:
        """Judge every `require` on recorded decisions, on a model, or on the rules alone."""
        with (
            reporting_errors(_path(junit), self._program.source.name),
            _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task,
        ):
            return check.check(*task, _path(junit))

    def report(
        self,
        data: object = None,
        model: object = None,
        *,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> ReportResult:
        """The figures of the `report` lines alone."""
        with _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task:
            return check.report(*task)

    def predict(
        self,
        data: object = None,
        model: object = None,
        *,
        out: FilePath | None = None,
        reasons: bool | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> PredictResult:
        """Each row's score and decision, whatever the other rows are. `out` is a CSV or Parquet file."""
        with _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task:
            return predict.predict(*task, _path(out), reasons)

    def infer(
        self,
        data: object = None,
        model: object = None,
        *,
        out: FilePath | None = None,
        psl_output: bool = False,
        solver: str = "admm",
        max_iterations: int | None = None,
        max_ground_rules: int | None = None,
        seed: int = 0,
        seconds: float | None = None,
        progress: Progress | None = None,
    ) -> InferResult:
        """Decide all rows jointly, under the `require` lines. `out` is a folder."""
        solving = solver_options(solver, max_iterations, max_ground_rules)
        return infer.infer(
            *self._task(data, model, run_context(seed, seconds, progress), solver=solving),
            _path(out),
            psl_output,
        )

    def ground(
        self,
        data: object = None,
        model: object = None,
        *,
        max_ground_rules: int | None = None,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> GroundModel:
        """Read the data and ground the rules once, to solve them many times."""
        program, request = self._task(
            data,
            model,
            run_context(seed, None, progress),
            solver=solver_options(max_ground_rules=max_ground_rules),
        )
        return GroundModel(infer.Inference(load_policy(program, request), request))

    def explain(
        self,
        data: object = None,
        model: object = None,
        *,
        atoms: str | Sequence[str] = (),
        top: int = ExplainOptions.top,
        plot: FilePath | None = None,
        max_ground_rules: int | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        progress: Progress | None = None,
    ) -> ExplainResult:
        """A model's proxies and the drivers of its failing gaps. For rules, also their costs and pushes."""
        from fairlogic.explain import explaining as explain

        solving = solver_options(max_ground_rules=max_ground_rules)
        task = self._task(data, model, run_context(seed, seconds, progress), trust, solving)
        return explain.explain(*task, ExplainOptions(atoms=_names(atoms), top=top, plot=_path(plot)))

    def compare(
        self,
        data: object = None,
        models: Mapping[str, object] | None = None,
        *,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        progress: Progress | None = None,
    ) -> CompareResult:
        """Check each of the named `models`, and set each against the first on the same rows."""
        from fairlogic.auditing import comparing as compare

        named = models if isinstance(models, Mapping) else {}
        task = self._task(data, None, run_context(seed, seconds, progress), trust)
        return compare.compare(*task, {name: _unwrapped(model) for name, model in named.items()})

    def learn(
        self,
        data: object = None,
        *,
        out: FilePath | None = None,
        weights_only: bool = False,
        max_rules: int = LearnOptions.max_rules,
        joint: bool = False,
        group_aware: bool = False,
        reward: str = LearnOptions.reward,
        method: str | None = None,
        evaluations: int | None = None,
        workers: int = LearnOptions.workers,
        frontier: FilePath | None = None,
        max_ground_rules: int | None = None,
        seed: int = 0,
        seconds: float | None = None,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> LearnResult:
        """Learn rules and weights. `str(result)`, and the file `out`, are a complete program."""
        with _on(
            cluster,
            *self._task(
                data,
                None,
                run_context(seed, seconds, progress),
                solver=solver_options(max_ground_rules=max_ground_rules),
            ),
        ) as task:
            options = LearnOptions(
                weights_only=weights_only,
                max_rules=max_rules,
                joint=joint,
                group_aware=group_aware,
                reward=reward,
                method=method,
                evaluations=evaluations,
                workers=workers,
                frontier=_path(frontier),
            )
            if weights_only:
                return learn_rule_weights(*task, _path(out), options)
            # Imported here, since the learner needs numba at once.
            from fairlogic.learning.learner import learn_rules

            return learn_rules(*task, _path(out), options)

    def export(
        self,
        data: object = None,
        model: object = None,
        *,
        to: str,
        out: FilePath | None = None,
        progress: Progress | None = None,
    ) -> ExportResult:
        """A table's rule model as "points", "sql" or "python". `str(result)` is what `out` gets."""
        from fairlogic.export import exporting as export

        return export.export(*self._task(data, model, run_context(progress=progress)), to, _path(out))

    def mine(
        self,
        data: object = None,
        model: object = None,
        *,
        top: int = MineOptions.top,
        support: float | str | None = None,
        depth: int | None = None,
        measure: str = MineOptions.measure,
        over: str = MineOptions.over,
        plot: FilePath | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> MineResult:
        """The subgroups whose `measure` is furthest from 0. `str(result)` defines them."""
        from fairlogic.auditing import mining as mine

        with _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task:
            return mine.mine(
                *task,
                MineOptions(
                    top=top, support=support, depth=depth, measure=measure, over=over, plot=_path(plot)
                ),
            )

    def search(
        self,
        data: object = None,
        model: object = None,
        *,
        method: str = SearchOptions.method,
        queries: int | None = None,
        finds: int | None = None,
        attributes: str | Sequence[str] = (),
        by: float | None = None,
        direction_offset: float | None = None,
        column_offset: float | None = None,
        gradient_step: float | None = None,
        out: FilePath | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> SearchResult:
        """Inputs whose decision changes when only a sensitive attribute does. `result.frame` has them all."""
        from fairlogic.auditing import searching as search

        with _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task:
            return search.search(
                *task,
                SearchOptions(
                    method=method,
                    queries=queries,
                    finds=finds,
                    attributes=_names(attributes),
                    by=by,
                    direction_offset=direction_offset,
                    column_offset=column_offset,
                    gradient_step=gradient_step,
                ),
                _path(out),
            )

    def repair(
        self,
        data: object = None,
        model: object = None,
        *,
        out: FilePath | None = None,
        method: str | None = None,
        max_loss: float = RepairOptions.max_loss,
        group_aware: bool = False,
        plot: FilePath | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        progress: Progress | None = None,
    ) -> RepairResult:
        """Train a copy of the model again until the policy holds or stops improving. It is `result.model`."""
        from fairlogic.repair import repairing as repair

        task = self._task(data, model, run_context(seed, seconds, progress), trust)
        options = RepairOptions(method=method, max_loss=max_loss, group_aware=group_aware, plot=_path(plot))
        return repair.repair(*task, options, _path(out))

    def verify(
        self,
        data: object = None,
        model: object = None,
        *,
        top: int = VerifyOptions.top,
        max_length: int | None = _USUAL_LENGTH,
        method: str = VerifyOptions.method,
        attributes: str | Sequence[str] = (),
        hard_voting: bool = False,
        effort: float = VerifyOptions.effort,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> VerifyResult:
        """Prove where a model does not depend on the sensitive attributes."""
        with _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task:
            # Imported here, since the prover needs numba at once.
            from fairlogic.verification.verifying import verify

            return verify(
                *task,
                VerifyOptions(
                    top=top,
                    max_length=None if isinstance(max_length, _Unstated) else max_length,
                    method=method,
                    attributes=_names(attributes),
                    hard_voting=hard_voting,
                    effort=effort,
                ),
            )

    def certify(
        self,
        data: object = None,
        model: object = None,
        *,
        out: FilePath,
        title: str = CertifyOptions.title,
        source: str | None = None,
        period: str | None = None,
        owner: str | None = None,
        conditions: str | None = None,
        with_rows: bool = False,
        joint: bool = False,
        min_cell: int = CertifyOptions.min_cell,
        alternatives: Mapping[str, object] | None = None,
        sign: FilePath | None = None,
        seed: int = 0,
        seconds: float | None = None,
        trust: bool = False,
        cluster: object = None,
        progress: Progress | None = None,
    ) -> CertifyResult:
        """Check, mine, search and verify, as far as each applies. `out` is the certificate's folder."""
        from fairlogic.certificate import build

        if not isinstance(alternatives, Mapping | None):
            raise error("`alternatives` must give each model a name", hint='write   {"repaired": model}')
        options = CertifyOptions(
            title=title,
            source=source,
            period=period,
            owner=owner,
            conditions=conditions,
            with_rows=with_rows,
            joint=joint,
            min_cell=min_cell,
            sign=_path(sign),
            alternatives={str(name): _unwrapped(own) for name, own in (alternatives or {}).items()},
        )
        with _on(cluster, *self._task(data, model, run_context(seed, seconds, progress), trust)) as task:
            return build.certify(*task, options, Path(out))

    def _task(
        self,
        data: object,
        model: object,
        context: RunContext,
        trust: bool = False,
        solver: SolverOptions | None = None,
    ) -> tuple[Program, Request]:
        program = self._program
        if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() in PSL_CONFIGS:
            program = with_psl_data(program, Path(data))
            data = None
        return program, Request(
            data,
            _unwrapped(model),
            trust,
            context,
            solver or SolverOptions(),
        )

    def __str__(self) -> str:
        return show_all(self._program.written)

    def __repr__(self) -> str:
        return f"<Policy {self._program.source.name}>"


class GroundModel:
    """A policy grounded on its data. Each `solve` starts from the last one's answer."""

    def __init__(self, inference: infer.Inference) -> None:
        self._inference = inference
        self._latest = inference.rules
        inference.rules.grounding()

    def solve(
        self,
        *,
        weights: Weights | None = None,
        bounds: Bounds | None = None,
        out: FilePath | None = None,
        seconds: float | None = None,
        progress: Progress | None = None,
    ) -> InferResult:
        """As `Policy.infer`, with some changes to the policy as written.

        `weights` has a number for each weighted rule, or maps some of their positions (from 0) to
        one. `bounds` maps a requirement's name or line number to its new bound, or to (low, high).
        """
        inference = self._inference
        options = SolverOptions(context=run_context(self._latest.options.context.seed, seconds, progress))
        lines = with_bounds(inference.lines, bounds or {})
        changed = new_weights(inference.rules.statements, {} if weights is None else weights)
        self._latest = self._latest.reweighted(changed, options)
        return inference.run(self._latest, lines, _path(out))


def load(path: FilePath) -> Policy:
    """Read a rule file or a PSL program. Paths inside it are relative to it."""
    return Policy(load_program(Path(path)))


def parse(text: str) -> Policy:
    """Read rule-file text. Paths inside it are relative to the working directory."""
    return Policy(parse_program(Source("<policy>", text.removeprefix("\ufeff").replace("\r\n", "\n"))))


def recheck(
    certificate: FilePath,
    data: object = None,
    model: object = None,
    *,
    signer: FilePath | None = None,
    redraw: FilePath | None = None,
    trust: bool = False,
    progress: Progress | None = None,
) -> RecheckResult:
    """Compare the hashes of a certificate's folder, count its figures again and check its proofs.

    If it is true, fresh pages are written in the folder `redraw`.
    """
    from fairlogic.certificate import recheck as rechecking

    return rechecking.recheck(
        Path(certificate),
        Request(data, _unwrapped(model), trust, run_context(progress=progress)),
        _path(signer),
        _path(redraw),
    )


@contextmanager
def _on(cluster: object, program: Program, request: Request) -> Iterator[tuple[Program, Request]]:
    if cluster is not None and find_spec("distributed") is None:
        raise missing_package("Dask", "cluster")
    try:
        with workers_at(cluster) as workers:
            yield program, replace(request, context=replace(request.context, workers=workers))
    except ClusterError as failure:
        raise error(str(failure)) from None


def _unwrapped(model: object) -> object:
    return model._program if isinstance(model, Policy) else model


def _path(given: FilePath | None) -> Path | None:
    return None if given is None else Path(given)


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
