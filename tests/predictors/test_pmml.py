"""PMML files against their arithmetic, written out in numpy."""

import numpy as np
import pytest
from helpers import check, needs_java
from lenders import Fitted, loans
from scipy.special import expit, ndtr
from test_lenders_models import assert_audited_as_it_answers, assert_nothing_proved_flips

import fairlogic

pytestmark = needs_java

DOCUMENT = """<?xml version="1.0"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
<DataDictionary>
  <DataField name="income" optype="continuous" dataType="{income_type}">{income}</DataField>
  <DataField name="late" optype="continuous" dataType="integer"/>
  <DataField name="sex" optype="categorical" dataType="string">
    <Value value="F"/><Value value="M"/>
  </DataField>
  <DataField name="home" optype="categorical" dataType="string"/>
  <DataField name="good" optype="categorical" dataType="integer">
    <Value value="0"/><Value value="1"/>
  </DataField>
  <DataField name="price" optype="continuous" dataType="double"/>
</DataDictionary>
<{tag} {attributes}>
  <MiningSchema>
    <MiningField name="income" {treatment}/><MiningField name="late"/><MiningField name="sex"/>
    <MiningField name="home"/><MiningField name="{target}" usageType="target"/>
  </MiningSchema>
  <LocalTransformations>
    <DerivedField name="logged" optype="continuous" dataType="double">
      <Apply function="ln">
        <Apply function="/"><FieldRef field="income"/><Constant>40</Constant></Apply>
      </Apply>
    </DerivedField>
    <DerivedField name="arrears" optype="categorical" dataType="string">
      <Discretize field="late">
        <DiscretizeBin binValue="many"><Interval closure="openOpen" leftMargin="1"/></DiscretizeBin>
        <DiscretizeBin binValue="few"><Interval closure="openClosed" rightMargin="1"/></DiscretizeBin>
      </Discretize>
    </DerivedField>
    {derived}
  </LocalTransformations>
  {body}
</{tag}></PMML>"""
PREDICTORS = """<NumericPredictor name="logged" coefficient="2.5"/>
<NumericPredictor name="late" coefficient="-0.3"/>
<CategoricalPredictor name="arrears" value="many" coefficient="-0.5"/>
<CategoricalPredictor name="sex" value="M" coefficient="1.3"/>
<CategoricalPredictor name="home" value="own" coefficient="1"/>"""
GENERAL = """<ParameterList><Parameter name="a"/><Parameter name="b"/><Parameter name="c"/></ParameterList>
<FactorList><Predictor name="sex"/></FactorList><CovariateList><Predictor name="income"/></CovariateList>
<PPMatrix><PPCell value="1" predictorName="income" parameterName="b"/>
<PPCell value="M" predictorName="sex" parameterName="c"/></PPMatrix>
<ParamMatrix><PCell targetCategory="0" parameterName="a" beta="2.025"/>
<PCell targetCategory="0" parameterName="b" beta="-0.05"/>
<PCell targetCategory="0" parameterName="c" beta="-0.6"/></ParamMatrix>"""
CARD = """<Characteristics>
<Characteristic name="income">
  <Attribute partialScore="5"><SimplePredicate field="income" operator="isMissing"/></Attribute>
  <Attribute partialScore="0">
    <SimplePredicate field="income" operator="lessOrEqual" value="30.1"/>
  </Attribute>
  <Attribute partialScore="20"><SimplePredicate field="income" operator="lessThan" value="55"/></Attribute>
  <Attribute partialScore="40"><True/></Attribute>
</Characteristic>
<Characteristic name="sex">
  <Attribute partialScore="12"><SimplePredicate field="sex" operator="equal" value="M"/></Attribute>
  <Attribute partialScore="0"><True/></Attribute>
</Characteristic>
<Characteristic name="home">
  <Attribute partialScore="9">
    <SimpleSetPredicate field="home" booleanOperator="isIn"><Array type="string">own "house boat"</Array>
    </SimpleSetPredicate>
  </Attribute>
  <Attribute partialScore="0"><True/></Attribute>
</Characteristic></Characteristics>"""


def document(link="logit", predictors=PREDICTORS, **changes):
    is_price = link == "exp"
    function, category = ("regression", "") if is_price else ("classification", 'targetCategory="1"')
    table = f'<RegressionTable intercept="-0.1" {category}>{predictors}</RegressionTable>'
    parts = {
        "tag": "RegressionModel",
        "attributes": f'functionName="{function}" normalizationMethod="{link}"',
        "body": table + '<RegressionTable intercept="0" targetCategory="0"/>' * (not is_price),
        "target": "price" if is_price else "good",
        "treatment": 'missingValueReplacement="44"',
        "income_type": "double",
        "income": "",
        "derived": "",
    }
    return DOCUMENT.format(**parts | changes)


def total(rows, most=np.inf):
    numbers = (
        2.5 * np.log(rows.income.fillna(44).clip(upper=most) / 40) - 0.3 * rows.late - 0.5 * (rows.late > 1)
    )
    return numbers + 1.3 * (rows.sex == "M") + (rows.home == "own") - 0.1


def points(rows):
    income = np.select([rows.income.isna(), rows.income <= 30.1, rows.income < 55], [5, 0, 20], 40)
    return 100 + income + 12 * (rows.sex == "M") + 9 * rows.home.isin(["own", "house boat"])


def general(kind):
    attributes = f'functionName="classification" distribution="binomial" {kind}'
    return document(tag="GeneralRegressionModel", attributes=attributes, body=GENERAL)


def general_total(rows):
    return 0.05 * rows.income.fillna(44) + 0.6 * (rows.sex == "M") - 2.025


def scorecard(**changes):
    attributes = 'functionName="regression" initialScore="100" useReasonCodes="false"'
    return document(
        tag="Scorecard", attributes=attributes, body=CARD, target="price", treatment="", **changes
    )


CLIPPED = 'missingValueReplacement="44" outliers="asExtremeValues" lowValue="1" highValue="60"'
MODELS = {
    "logit": Fitted(document(), lambda rows: expit(total(rows))),
    "softmax": Fitted(document("softmax"), lambda rows: expit(total(rows))),
    "probit": Fitted(document("probit"), lambda rows: ndtr(total(rows))),
    "clipped": Fitted(document(treatment=CLIPPED), lambda rows: expit(total(rows, most=60))),
    "interval": Fitted(
        document(income='<Interval closure="closedOpen" leftMargin="2" rightMargin="900"/>'),
        lambda rows: expit(total(rows)),
    ),
    "price": Fitted(
        document("exp"), lambda rows: np.exp(total(rows)), cut=2, policy="let decision = score > 2\n"
    ),
    "general": Fitted(
        general('modelType="generalizedLinear" linkFunction="logit"'), lambda rows: expit(general_total(rows))
    ),
    "multinomial": Fitted(
        general('modelType="multinomialLogistic"'), lambda rows: expit(general_total(rows))
    ),
    "scorecard": Fitted(scorecard(), points, cut=125, policy="let decision = score > 125\n"),
}


def saved(text, folder):
    (folder / "model.pmml").write_text(text)
    return folder / "model.pmml"


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", MODELS)
def test_it_is_audited_as_it_answers_and_nothing_proved_flips(name, tmp_path):
    own = MODELS[name]
    assert_audited_as_it_answers(own, saved(own.model, tmp_path))
    assert_nothing_proved_flips(own, saved(own.model, tmp_path))


@pytest.mark.parametrize(
    ("changes", "claim", "verdict"),
    [
        ({}, "income <= 30.1 -> score <= 121", "pass"),
        ({}, "income <= 30.11 -> score <= 121", "fail"),
        ({}, 'sex == "F" & home != "own" & income < 20 -> score < 105', "fail"),
        ({"income": '<Value value="999" property="missing"/>'}, "income > 100 -> score >= 140", "fail"),
        ({"income": '<Value value="999" property="missing"/>'}, "income > 1000 -> score >= 140", "pass"),
        (
            {"income": '<Interval closure="closedClosed" leftMargin="0" rightMargin="900"/>'},
            "income > 60 -> score >= 140",
            "pass",
        ),
    ],
)
def test_edges_codes_and_values_that_no_row_has_are_proved_exactly(changes, claim, verdict, tmp_path):
    model = saved(scorecard(**changes), tmp_path)
    policy = f"assume !missing(income)\nrequire {claim} over inputs"
    assert check(policy, loans(), model=model)["verdict"] == verdict


@pytest.mark.parametrize("field", ["income", "cast"])
@pytest.mark.parametrize("kind", ["float", "integer"])
def test_numbers_are_cast_as_proofs_take_them_to_be(kind, field, tmp_path):
    step = f'<NumericPredictor name="{field}" coefficient="1"/>'
    cast = f'<DerivedField name="cast" optype="continuous" dataType="{kind}">'
    cast += '<FieldRef field="income"/></DerivedField>'
    text = document("exp", step, income_type=kind if field == "income" else "double", derived=cast)
    model = saved(text.replace('"exp"', '"none"'), tmp_path)
    rows = loans()
    cast = rows.income.astype(np.float32 if kind == "float" else int).astype(float)
    assert (
        check("require abs(score + 0.1 - cast) < 1e-12", rows.assign(cast=cast), model=model)["verdict"]
        == "pass"
    )


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (document("cloglog"), "the link cloglog"),
        (
            document(predictors='<NumericPredictor name="income" exponent="2" coefficient="0.0001"/>'),
            "a power of `income`",
        ),
        (
            document(
                predictors='<PredictorTerm coefficient="0.01">'
                '<FieldRef field="income"/><FieldRef field="late"/></PredictorTerm>'
            ),
            "the interaction `income:late`",
        ),
        (
            document(
                predictors='<NumericPredictor name="both" coefficient="0.01"/>',
                derived='<DerivedField name="both" optype="continuous" dataType="double"><Apply function="-">'
                '<FieldRef field="income"/><FieldRef field="late"/></Apply></DerivedField>',
            ),
            "joins `income` and `late`",
        ),
        (document(income='<Value value="-9" property="missing"/>'), "replaces some numbers of `income`"),
    ],
    ids=range(5),
)
def test_what_cannot_be_proved_is_named(text, part, tmp_path):
    with pytest.raises(fairlogic.InputError, match=part):
        fairlogic.parse("model favourable 1\nsensitive sex").verify(loans(), saved(text, tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (document()[:900], "cannot load the model"),
        ("<html/>", "it is not PMML"),
        (document(treatment=""), "no answer"),
        (
            document()
            .replace("<PMML", '<!DOCTYPE PMML [<!ENTITY x SYSTEM "other.txt">]><PMML')
            .replace("<Header/>", "<Header>&x;</Header>"),
            "undefined entity",
        ),
    ],
    ids=range(4),
)
def test_a_bad_file_or_a_row_without_an_answer_is_an_error(text, message, tmp_path):
    with pytest.raises(fairlogic.InputError, match=message):
        fairlogic.parse("model favourable 1\nreport rate(decision)").check(
            loans(untidy=["blanks"]), saved(text, tmp_path)
        )


def test_missing_java_is_named_with_its_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(fairlogic.InputError, match=r"needs Java(.|\n)*apt-get install"):
        fairlogic.parse("report rate(decision)").check(loans(), saved(document(), tmp_path))


def test_a_split_at_a_value_of_32_bits_sends_that_value_the_right_way(tmp_path):
    derived = """<DerivedField name="third" optype="continuous" dataType="float"><Apply function="/">
    <FieldRef field="income"/><Constant dataType="double">3</Constant></Apply></DerivedField>"""
    rows = loans(40)
    for threshold in (rows.income / 3).astype(np.float32)[:8]:
        body = f"""<Node><True/><Node score="1"><SimplePredicate field="third" operator="lessThan"
        value="{np.float32(threshold)!s}"/></Node><Node score="2"><True/></Node></Node>"""
        text = document(
            "exp", tag="TreeModel", attributes='functionName="regression"', body=body, derived=derived
        )
        rows["expected"] = np.where((rows.income / 3).astype(np.float32) < threshold, 1, 2)
        assert check("require score == expected", rows, model=saved(text, tmp_path))["verdict"] == "pass"


@pytest.mark.parametrize("recorded", [np.exp(1.2), 3.4])
def test_the_answers_that_a_file_records_must_be_the_evaluators(recorded, tmp_path):
    cells = {"income": 40, "late": 0, "sex": "M", "home": "rent", "price": recorded}
    fields = "".join(f'<VerificationField field="{name}"/>' for name in cells)
    row = "".join(f"<{name}>{cell}</{name}>" for name, cell in cells.items())
    verification = f"""<ModelVerification><VerificationFields>{fields}</VerificationFields>
    <InlineTable><row>{row}</row></InlineTable></ModelVerification></RegressionModel>"""
    model = saved(document("exp").replace("</RegressionModel>", verification), tmp_path)
    policy = fairlogic.parse("require score > 0")
    if recorded == 3.4:
        with pytest.raises(fairlogic.InputError, match=r"ModelVerification has 3\.4 for price"):
            policy.check(loans(), model)
    else:
        assert policy.check(loans(), model).verdict == "pass"


def test_a_blank_whole_number_is_replaced_and_a_truth_value_is_a_number(tmp_path):
    text = document("exp").replace('name="late"/>', 'name="late" missingValueReplacement="1"/>')
    rows = loans().assign(late=lambda rows: (rows.late > 0).astype("boolean").mask(rows.income > 50))
    rows["expected"] = np.exp(total(rows.assign(late=rows.late.fillna(True).astype(int))))
    assert (
        check("require abs(score - expected) < 1e-9", rows, model=saved(text, tmp_path))["verdict"] == "pass"
    )
