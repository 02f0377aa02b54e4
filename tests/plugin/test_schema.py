import pytest

from rootcall.plugin.schema import coerced, resolved

ROOT = {
    "$defs": {"a/b c": {"type": "integer"}, "circle": {"$ref": "#/$defs/circle"}, "count": 1},
    "anyOf": [{"$ref": "#/$defs/a~1b%20c"}],
}


def test_a_reference_may_be_escaped_and_lead_through_a_list():
    assert resolved({"$ref": "#/anyOf/0"}, ROOT) == {"type": "integer"}


@pytest.mark.parametrize(
    "reference", ["#/$defs/none", "#/$defs/circle", "#/$defs/count/a", "#/anyOf/a", "#/anyOf/1", "#name", "other.json"]
)
def test_one_that_leads_to_no_schema_inside_is_an_error(reference):
    with pytest.raises(LookupError):
        resolved({"$ref": reference}, ROOT)


def test_mistakes_of_form_are_corrected_at_any_depth():
    fields = {"ports": {"type": "array", "items": {"$ref": "#/anyOf/0"}}, "level": {"enum": ["warn"]}}
    schema = {"type": "object", "properties": fields, "additionalProperties": False}
    assert coerced('{"ports": "80", "level": "WARN", "more": 1}', schema, ROOT) == {"ports": [80], "level": "warn"}
