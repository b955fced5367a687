import datetime
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import envrig
from envrig import Action, InputError, Observation, ToolEnv, Verdict, tool


class Guest(BaseModel):
    name: str


class Hotel(ToolEnv):
    runs_in = "inline"

    def tasks(self, split):
        return ["book"]

    def reset(self, task, seed):
        return Observation("Front desk.", goal="Book a room.")

    def evaluate(self):
        return Verdict(False, 0)

    @tool
    def book(self, guest: Guest, day: datetime.date, nights: Annotated[int, Field(ge=1)] = 1):
        """Book a room.

        Args:
            day: The first night.
        """
        return {"guest": guest, "until": day + datetime.timedelta(nights)}

    @tool
    def export(self, schema: Literal["long", "short"], json: bool = Field(False, description="As JSON.")):
        return f"{schema} {json}"

    @tool
    def ring(self):
        pass

    @tool(name="close")
    def lock_up(self):
        return Observation("Locked.", done=True)


def answers(*actions, env=Hotel):
    return envrig.play(actions, task="book", env=env).steps


def test_the_schema_comes_from_annotations_and_the_docstring():
    book, export, *_ = Hotel.tools
    assert [t.name for t in Hotel.tools] == ["book", "export", "ring", "close"]
    assert book.description == "Book a room."
    assert book.parameters["required"] == ["guest", "day"]
    assert book.parameters["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "The first night.",
    }
    assert book.parameters["properties"]["nights"] == {"type": "integer", "minimum": 1, "default": 1}
    assert export.parameters["properties"]["json"] == {"type": "boolean", "default": False, "description": "As JSON."}
    envrig.check_env(Hotel)


def test_arguments_arrive_as_their_types_and_any_return_becomes_an_observation():
    booking = Action("book", {"guest": {"name": "Zoë"}, "day": "2030-02-28"})
    steps = answers(booking, Action("export", {"schema": "long"}), Action("ring"), Action("close"))
    assert json.loads(steps[0].shown.text) == {"guest": {"name": "Zoë"}, "until": "2030-03-01"}
    assert [step.shown.text for step in steps[1:]] == ["long False", "Done.", "Locked."]
    assert steps[-1].shown.done


def test_a_value_that_fits_the_schema_but_not_the_type_is_refused_and_no_crash():
    (step,) = answers(Action("book", {"guest": {"name": "A"}, "day": "2030-02-31"}))
    assert step.refused
    assert step.shown.text.startswith("Wrong arguments for book: day:")


def test_a_subclass_inherits_overrides_and_adds_tools():
    class Motel(Hotel):
        def ring(self):
            return "Nobody comes."

        @tool
        def park(self, bay: int):
            return [bay]

    steps = answers(Action("ring"), Action("park", {"bay": 2}), env=Motel)
    assert [step.shown.text for step in steps] == ["Nobody comes.", "[2]"]
    assert len(Hotel.tools) == 4


async def waits(self): ...
def untyped(self, amount): ...
def spread(self, *names: str): ...
def opaque(self, thing: ToolEnv): ...
def close(self): ...


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (waits, "plain `def`"),
        (untyped, "takes `amount`"),
        (spread, r"takes `\*names"),
        (opaque, "types that fit JSON"),
        (close, 'name="close"'),
    ],
)
def test_a_method_that_cannot_be_a_tool_is_refused_when_the_class_is_made(method, message):
    with pytest.raises(InputError, match=message):
        type("Wrong", (ToolEnv,), {method.__name__: tool(method)})
