"""The page that is a rule file: the policy, with the findings as comments and as further lines."""

from __future__ import annotations

from collections.abc import Iterator

from fairlogic.certificate.pages.individuals import proved_conditions
from fairlogic.certificate.pages.numbers import figure, interval, percent
from fairlogic.certificate.pages.public import Public
from fairlogic.certificate.pages.verdicts import outcome
from fairlogic.certificate.privacy import parsed
from fairlogic.language import syntax as sx
from fairlogic.language.printer import comment, show
from fairlogic.results.verify import independence_claim


def as_rule_file(public: Public) -> str:
    """The text, which `check` accepts where it lies."""
    heading = f"{public['title']}, {public['created'][:10]}. {outcome(public.document)}"
    if public["joint"]:
        heading += "\nThat is for the decisions of `infer`. `check` judges the rules alone."
    findings = [*_shortfalls(public), *_subgroups(public), *_individuals(public)]
    opening = comment(heading) + "\n" + public["program"].rstrip("\n")
    return "\n\n".join([opening, *findings]) + "\n"


def _shortfalls(public: Public) -> Iterator[str]:
    for line in (line for line in public.requirements if line["verdict"] != "pass"):
        short = (
            own for own in line.results if own["verdict"] not in ("pass", None) and not line["is_universal"]
        )
        groups = (
            f"  {show(public.masked(own['group']))}: {figure(own['value'], line['bounds'])}" for own in short
        )
        yield comment("\n".join([f"{line['verdict']}: {line['source']}", *groups]))


def _subgroups(public: Public) -> Iterator[str]:
    mined = public["subgroups"] or {"groups": []}
    groups = [own for own in mined["groups"] if not own["hidden"] and not public.has_rare_value(own["group"])]
    if groups:
        lines = [comment(f"Measured: the subgroups with the largest {mined['measure']}.")]
        lines += [
            f"let {own['name']} = {own['group']}  # {figure(own['value'])} ({interval(own)})"
            for own in groups
        ]
        yield "\n".join(
            [*lines, f"report {mined['measure']} for g in {{{', '.join(own['name'] for own in groups)}}}"]
        )


def _individuals(public: Public) -> Iterator[str]:
    if (searched := public["search"]) and not searched["rate"]["hidden"]:
        yield f"report rate({searched['question']})  # measured: {percent(searched['rate']['value'])}"
    if (proved := public["verification"]) and (conditions := proved_conditions(public)):
        question = parsed(proved["question"])
        assert isinstance(question, sx.DependsOn)
        # Beside a policy with no pass mark, they must not turn its verdict into a pass.
        keyword = "require" if any(line["kind"] == "require" for line in public.requirements) else "prefer 1:"
        claims = (
            show(independence_claim(formula, question)).replace("require", keyword, 1)
            for formula, _ in conditions
        )
        yield "\n".join([comment(f"Proved for up to {percent(proved['coverage'])} of the rows."), *claims])
