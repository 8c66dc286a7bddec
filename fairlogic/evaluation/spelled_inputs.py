"""The categories that a model tells apart although the policy reads them as one value, or as missing."""

from __future__ import annotations

from fairlogic.data import texts
from fairlogic.data.domains import Domain, Values
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.printer import column_name, show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer
from fairlogic.predictors.asking import differing
from fairlogic.predictors.view.cells import tidy_cells

_MOST_LISTED = 50


def aliases(loaded: LoadedPolicy, name: str) -> dict[str, str | None]:
    """The texts that the model knows for an input, and that the policy reads as another or as missing."""
    scorer = loaded.scorer
    table = loaded.rows.table
    if not isinstance(scorer, ModelScorer) or name not in scorer.inputs or not table.source.interprets(name):
        return {}
    column = scorer.for_made_up_rows.caller.view.column(name)
    known = [value for value in column.as_tidy(column.known or ()) if isinstance(value, str)]
    if not known:
        return {}
    named = table.source.named_texts(name)
    shown = [value for value in table.whole().column(name).unique().sort() if isinstance(value, str)]
    others = texts.as_texts(value for value in known if value not in {*shown, *named})
    spellings = texts.by_fold(dict.fromkeys([*shown, *named, *known]))
    markers = texts.spelling_any(others, texts.MARKERS)
    targets = zip(others, texts.fold(others), markers, strict=True)
    read_as = {text: None if is_marker else spellings[key][0] for text, key, is_marker in targets}
    return {text: target for text, target in read_as.items() if target != text}


def as_policy_reads(claim: sx.Expr, loaded: LoadedPolicy) -> sx.Expr:
    """The claim for made-up inputs, which have each category as the model spells it."""

    def read(part: sx.Node) -> sx.Expr | None:
        if isinstance(part, sx.DependsOn):
            return part
        if not isinstance(part, sx.Column) or not (targets := aliases(loaded, part.name)):
            return None
        arms: list[sx.Expr] = []
        for text, target in targets.items():
            if target is not None:
                arms += [sx.compare(part, "==", sx.Text(text)), sx.Text(target)]
        is_itself = sx.Not(sx.InSet(part, tuple(map(sx.Text, targets))))
        return sx.Call("case", (*arms, is_itself, part))

    return sx.rewrite(claim, read)


def answers_by_spelling(loaded: LoadedPolicy, name: str) -> bool:
    """Whether some row may get another answer once this input is in the spelling of made-up inputs."""
    caller = loaded.require_model().for_made_up_rows.caller
    column = caller.view.column(name)
    table = loaded.rows.table
    table = table.keeping(column.made_up(tidy_cells(table, name)).ne_missing(column.real(table)))
    table = table.at(caller.trial_rows(table))
    as_written = caller.trial(table)
    respelled = caller.trial(Table(MadeUpSource(table.columns(caller.view.names))))
    return as_written is None or respelled is None or bool(differing(as_written, respelled).any())


def several_spellings(loaded: LoadedPolicy, name: str) -> str:
    """What is said of an input that reaches the model in several spellings of one value."""
    scorer = loaded.require_model()
    column = scorer.for_made_up_rows.caller.view.column(name)
    cells = [*column.real(loaded.rows.table.whole()).unique(), *(column.known or ())]
    spellings = sorted({cell.strip() for cell in cells if isinstance(cell, str)})
    advice = "spell each value in one way"
    if len(texts.by_fold(spellings)) < len(spellings) <= _MOST_LISTED:
        listed = sx.InSet(sx.Column(name, backticks=False), tuple(map(sx.Text, spellings)))
        advice += f" or, to keep them apart, add   assume {show(listed)}"
    return f"one value of {column_name(name)} in several spellings; {advice}"


def unnamed_category(loaded: LoadedPolicy, domain: Domain) -> str | None:
    """What a domain may lack, if the model keeps only hashes of its categories, and `assume` lists none."""
    scorer = loaded.scorer
    for column in scorer.for_made_up_rows.caller.view.columns if isinstance(scorer, ModelScorer) else ():
        hashed, extent = column.expectation.hashed, domain.columns.get(column.name)
        if (
            not hashed
            or not extent
            or (extent.is_stated if isinstance(extent, Values) else extent.is_stated_whole)
        ):
            continue
        cells = extent.values if isinstance(extent, Values) else tidy_cells(loaded.rows.table, column.name)
        values = cells.drop_nulls().unique().sort()
        is_known = hashed.knows(column.made_up(values).to_list())
        # A value that no split names stands for all such. Without one, there may be more.
        if is_known.sum() < hashed.count or (is_known.all() and not hashed.is_complete):
            listed = sx.InSet(
                sx.Column(column.name, backticks=False), tuple(map(sx.literal, values.head(30)))
            )
            name = column_name(column.name)
            return f"a category of {name} that no row has; list all, as in `assume {show(listed)}`"
    return None
