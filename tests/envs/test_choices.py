import pytest
from jsonschema import Draft202012Validator

from envrig.envs.choices import all_actions

WAY = {"$defs": {"Way": {"enum": ["up", "down"]}, "Loop": {"$ref": "#/$defs/Loop"}}}


@pytest.mark.parametrize(
    ("required", "optional", "count"),
    [
        ({}, {}, 1),
        ({"way": {"$ref": "#/$defs/Way"}, "run": {"type": "boolean"}}, {}, 4),
        ({"n": {"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 4}}, {"note": {"type": "string"}}, 3),
        ({"n": {"anyOf": [{"const": 1}, {"type": "null"}]}}, {}, 2),
        ({"n": {"type": "integer", "minimum": 1, "maximum": 256}}, {}, 256),
        ({"n": {"type": "integer", "minimum": 1, "maximum": 256}, "run": {"type": "boolean"}}, {}, None),
        ({"n": {"type": "integer", "minimum": 0}}, {}, None),
        ({"text": {"type": "string"}, "run": {"type": "boolean"}}, {}, None),
        ({}, {"note": {"type": "string"}}, None),
        ({"loop": {"$ref": "#/$defs/Loop"}}, {}, None),
    ],
)
def test_a_small_schema_lists_each_of_its_calls_and_any_other_none(required, optional, count):
    schema = {**WAY, "properties": required | optional, "required": list(required)}
    actions = all_actions("act", schema)
    assert (actions and len(set(map(str, actions)))) == count
    assert all(Draft202012Validator(schema).is_valid(action.args) for action in actions or ())
