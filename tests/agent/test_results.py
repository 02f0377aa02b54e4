import pytest

import rootcall
from tests.support.models import agree, call

SCHEMA = {
    "type": "object",
    "properties": {
        "component": {"type": "string"},
        "severity": {"enum": ["low", "high"], "default": "low"},
        "minutes": {"$ref": "#/$defs/count"},
    },
    "required": ["component", "severity", "minutes"],
    "additionalProperties": False,
    "$defs": {"count": {"type": "integer"}},
}


def test_slips_of_form_are_repaired_without_another_turn(bundle, scripted):
    model = scripted(agree, call("submit_result", component="payment", severity="HIGH", minutes="5", note="x"))
    report = rootcall.investigate(bundle=bundle, schema=SCHEMA, **model.options)
    assert (report.result, report.result_error) == ({"component": "payment", "severity": "high", "minutes": 5}, None)


def test_an_invalid_result_goes_back_and_may_be_written_as_text(bundle, scripted):
    mended = '```json\n{"component": "payment", "severity": "low", "minutes": 5}\n```'
    model = scripted(agree, call("submit_result", component="payment", minutes=5), mended)
    assert rootcall.investigate(bundle=bundle, schema=SCHEMA, **model.options).result["severity"] == "low"
    assert "'severity' is a required property" in model.seen[2].last


def test_a_model_that_never_fits_the_schema_gives_a_marked_fallback(bundle, scripted):
    report = rootcall.investigate(bundle=bundle, schema=SCHEMA, **scripted(agree, "No.").options)
    assert report.result == {"component": "payment", "severity": "low", "minutes": 0}
    assert "filled in by name" in report.result_error
    assert report.diagnosis.author == "model"


def test_with_no_model_the_fields_are_filled_by_name(bundle):
    report = rootcall.investigate(bundle=bundle, schema=SCHEMA)
    assert report.result["component"] == "payment"
    assert report.result_error.startswith("no model is set")


def test_a_question_can_ask_for_a_list(bundle, scripted):
    model = scripted("payment is slow.", call("submit_result", result=["payment"]))
    schema = {"type": "array", "items": {"type": "string"}}
    assert rootcall.ask("What is slow?", bundle=bundle, schema=schema, **model.options).result == ["payment"]


@pytest.mark.parametrize("schema", [{"type": "thing"}, {"$ref": "other.json"}, {"$ref": "#/nowhere"}, {"$ref": "#"}])
def test_a_bad_schema_is_refused_before_any_work(bundle, schema):
    with pytest.raises(rootcall.InputError, match="the schema"):
        rootcall.investigate(bundle=bundle, schema=schema)
