"""How tools are listed for a model that writes its actions as text."""

from envrig import Tool
from envrig.agents.llm.tool_list import describe_tool


def test_a_tool_without_arguments_is_shown_as_its_call():
    tool = Tool("finish", "", {"type": "object", "properties": {}, "additionalProperties": False})
    assert describe_tool(tool) == '- finish: <action>{"tool": "finish", "args": {}}</action>'


def test_all_that_a_schema_says_of_the_arguments_is_kept():
    schema = {
        "type": "object",
        "properties": {
            "größe": {"type": "integer", "description": "In cm.", "minimum": 1},
            "note": {"type": ["string", "null"]},
            "place": {"$ref": "#/$defs/Place"},
            "anything": True,
        },
        "required": ["größe", "place", "anything", "unlisted"],
        "$defs": {"Place": {"enum": ["A", "B"]}},
    }
    assert describe_tool(Tool("cut", "Cut a board.", schema)).splitlines() == [
        '- cut: Cut a board. <action>{"tool": "cut", "args": '
        '{"größe": <integer>, "note": <string or null>, "place": <value>, "anything": <value>}}</action>',
        '  größe: In cm. Schema: {"minimum": 1}',
        "  note: Optional.",
        '  place: Schema: {"$ref": "#/$defs/Place"}',
        '  The schema of args also has: {"$defs": {"Place": {"enum": ["A", "B"]}}, "required": ["unlisted"]}',
    ]
