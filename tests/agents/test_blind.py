from random import Random

import pytest
from pydantic import BaseModel, Field

from envrig.agents.blind import random_action
from envrig.core.schema import misfit
from envrig.core.types import Action, Observation, Tool


class Line(BaseModel):
    sku: str = Field(pattern=r"^S-\d+$")
    count: int = Field(ge=1, le=3)


class Order(BaseModel):
    lines: list[Line] = Field(min_length=1, max_length=2)
    note: str | None = Field(max_length=4)
    price: float = Field(gt=100)
    rush: bool
    size: tuple[int, str]


def draws(parameters, text):
    tools, rng = [Tool("act", "", parameters)], Random(0)
    return tools, [random_action(tools, Observation(""), text, rng) for _ in range(40)]


def test_choices_come_before_tools():
    rng = Random(0)
    drawn = {random_action([], Observation("", ["wait", Action("stop")]), "", rng) for _ in range(20)}
    assert drawn == {Action("do", {"text": "wait"}), Action("stop")}


def test_drawn_arguments_fit_a_nested_schema():
    tools, actions = draws(Order.model_json_schema(), "Order S-12 or S-7 for 250.")
    assert [misfit(action, tools) for action in actions] == [None] * 40
    assert {line["sku"] for action in actions for line in action.args["lines"]} == {"S-12", "S-7"}
    assert 250 in [action.args["price"] for action in actions]


@pytest.mark.parametrize("text", ["", "word " * 100_000])
def test_a_schema_that_nothing_fits_still_gives_an_action(text):
    endless = {"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]}
    tools = [Tool("act", "", endless)]
    assert misfit(random_action(tools, Observation(""), text, Random(0)), tools)
