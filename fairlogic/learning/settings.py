"""What the user asks of learned rules, besides the policy's lines."""

from __future__ import annotations

from dataclasses import dataclass, fields

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error, listing
from fairlogic.language.program import Program
from fairlogic.options import LearnOptions

ANNEALING = "annealing"
ACTOR_CRITIC = "actor-critic"
METHODS = (ANNEALING, ACTOR_CRITIC, "hill-climbing", "greedy", "random")
MOST_LITERALS = 4
_MOST_RULES = 20
_USUAL_LITERALS_ON_TABLES = 3
# With fewer labelled rows than this, none can be spared.
FEWEST_TO_SPLIT = 100
# How often a search takes in the subgroups that its model treats badly.
GENERATION_ROUNDS = 4
# For the frontier: how far the bounds are eased, toward where the fittest model meets them.
FRONTIER_STEPS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.05)


@dataclass(frozen=True)
class Priors:
    """What a model is charged for being hard to read, in percentage points of its fit."""

    # For each literal that a body has on average, if the list is full.
    length: float = 0.03
    # For each rule.
    rules: float = 0.005
    # For each further threshold, or set of values, of one column.
    thresholds: float = 0.005
    # For each two tests by which one column both helps and hurts.
    signs: float = 0.005


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `learn` and of the policy's `learn` line, checked and with their defaults."""

    method: str
    priors: Priors
    max_rules: int
    max_literals: int
    evaluations: int | None
    workers: int
    # Whether `infer` meets the requirements, and not the rules alone.
    joint: bool
    by_likelihood: bool
    is_group_aware: bool

    @staticmethod
    def of(program: Program, options: LearnOptions) -> Settings:
        """The settings for learning this program. Raises `InputError`."""
        is_table = not program.predicates
        methods = [method for method in METHODS if is_table or method != ANNEALING]
        method = options.method or methods[0]
        if method not in methods:
            problem = f"`{method}` is for tables" if method in METHODS else f"unknown method `{method}`"
            raise error(problem, hint=f"choose {', '.join(methods)}")
        max_literals = options.max_literals or (_USUAL_LITERALS_ON_TABLES if is_table else MOST_LITERALS)
        if options.max_rules > _MOST_RULES:
            raise error(f"`max_rules` must be at most {_MOST_RULES}, not {options.max_rules}")
        if max_literals > MOST_LITERALS:
            raise error(f"`max_literals` must be at most {MOST_LITERALS}, not {max_literals}")
        for expect in program.all(st.Expect):
            if expect.target != sx.Name("score"):
                raise error("`expect` is about `score`", expect.target.span)
        return Settings(
            method=method,
            priors=_priors(program.one(st.Learn)),
            max_rules=options.max_rules,
            max_literals=max_literals,
            evaluations=options.evaluations,
            workers=options.workers,
            joint=options.joint,
            by_likelihood=options.reward == "likelihood",
            is_group_aware=options.group_aware,
        )

    @property
    def literal_cost(self) -> float:
        """What the priors charge for one literal, as a share of the fit."""
        return self.priors.length / max(1, self.max_rules - 1) / 100


def _priors(statement: st.Learn | None) -> Priors:
    if statement is None:
        return Priors()
    if statement.target != sx.Name("score"):
        raise error("only `score` can be learned", statement.target.span, "write   learn score from …")
    known = [prior.name for prior in fields(Priors)]
    for setting in statement.settings:
        if setting.name not in known:
            raise error(f"unknown prior `{setting.name}`", setting.span, f"the priors are {listing(known)}")
    return Priors(**{setting.name: float(setting.value.value) for setting in statement.settings})
