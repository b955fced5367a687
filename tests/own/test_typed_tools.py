import datetime
import enum
import json
from typing import Annotated, Literal

import numpy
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


class Size(enum.Enum):
    """How large."""

    SMALL = "small"
    LARGE = "large"


class Party(BaseModel):
    size: int
    others: list["Party"] = []


class Planner(Hotel):
    @tool
    def plan(self, nights: int = 0, towns: list[str] | None = None, party: Party | None = None, code: str = ""):
        return [nights, towns, party, code]

    @tool
    def pick(self, size: Size, guest: Guest, quiet: bool = False):
        """Pick a room.

        Args:
            size: Of the room.
        """
        return quiet


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"nights": "3", "code": "007"}, {"nights": 3, "code": "007"}),
        ({"towns": '["Oakby"]', "code": "[1]"}, {"towns": ["Oakby"], "code": "[1]"}),
        ({"towns": "null"}, {"towns": None}),
        ({"party": '{"size": 1, "others": [{"size": "2"}]}'}, {"party": {"size": 1, "others": [{"size": 2}]}}),
    ],
)
def test_a_string_is_read_as_json_where_another_type_is_wanted(sent, received):
    (step,), (plain,) = (answers(Action("plan", args), env=Planner) for args in (sent, received))
    assert (step.worked, step.action.args, step.shown.text) == (True, received, plain.shown.text)


@pytest.mark.parametrize("sent", [{"nights": "3.5"}, {"nights": "NaN"}, {"nights": "\udcff"}, {"towns": "Oakby"}])
def test_a_string_that_spells_no_such_value_is_still_refused(sent):
    (step,) = answers(Action("plan", sent), env=Planner)
    assert (step.slip, step.action.args) == ("invalid", sent)


def test_enums_and_models_are_written_in_place_unless_they_contain_themselves():
    plan, pick = (tool.parameters for tool in Planner.tools[-2:])
    assert "$" not in json.dumps(pick)
    assert pick["properties"]["size"] == {"type": "string", "enum": ["small", "large"], "description": "Of the room."}
    assert pick["properties"]["guest"]["required"] == ["name"]
    assert list(plan["$defs"]) == ["Party"]


def returning(value):
    return type("Returns", (Hotel,), {"ring": lambda self: value})


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (numpy.int64(3), "3"),
        ({"rooms": numpy.array([1, 2]), "free": numpy.bool_(True)}, '{"rooms": [1, 2], "free": true}'),
        ({datetime.date(2030, 1, 2): numpy.float32(0.5), numpy.int64(7): 1}, '{"2030-01-02": 0.5, "7": 1}'),
    ],
)
def test_numpy_values_and_dates_as_keys_become_json(value, text):
    assert answers(Action("ring"), env=returning(value))[0].shown.text == text


def test_a_return_that_is_no_data_is_an_error_that_names_the_tool():
    with pytest.raises(envrig.EpisodeError, match=r"The tool ring .* object"):
        returning({"key": object()})().step(Action("ring"))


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
