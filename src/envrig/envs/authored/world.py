"""One episode of an authored file: its state in the sandbox, and its database."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from envrig.core.types import Action
from envrig.envs.authored.database import Database, Statement
from envrig.envs.authored.engines import clock_of, sandbox
from envrig.envs.authored.faults import ProgramError, program_error
from envrig.envs.authored.program import Program, after_loading, loaded
from envrig.sandbox.interpreter import CodeError, Refusal

MAX_TEXT = 20_000
"""Characters in a call's arguments, and in its reply."""
_MAX_CONTENTS = 200_000


@dataclass(frozen=True, slots=True)
class Call:
    """A call of a tool and its reply, which is JSON if the tool returned no string."""

    action: Action
    text: str
    is_json: bool = False

    def __str__(self) -> str:
        return f"{clipped(str(self.action), 200)} -> {clipped(json.dumps(self.text, ensure_ascii=False), 120)}"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A world as it stood: the interpreter's dump, and the statements that built the database."""

    dump: bytes
    log: tuple[Statement, ...]


class Table(NamedTuple):
    columns: list[str]
    definition: str
    rows: list[tuple[Any, ...]] | None


class World:
    """One episode's state and database. Raises ProgramError if the file's code fails, and is then unusable."""

    def __init__(
        self,
        program: Program,
        seed: int,
        snapshot: Snapshot | None = None,
        *,
        noise: int = 0,
        meter: Callable[[float], None] | None = None,
    ) -> None:
        """`meter` is called with the CPU seconds of each run of code and each query."""
        self.program, self.seed, self._noise, self.meter = program, seed, noise, meter
        self._log = snapshot.log if snapshot else ()
        self._database: Database | None = None
        dump = snapshot.dump if snapshot else None if noise else after_loading(program.engine, program.source, noise)
        self._interpreter = sandbox(program.engine, program.source, noise, {"_envrig_sql": self._sql}, meter, dump)
        if snapshot is None:
            try:
                if dump is None:
                    loaded(self._interpreter, program.source)
                self._run("setup(rng)", f"_envrig_state = setup(_envrig_Random({seed}))")
            except BaseException:
                self.close()
                raise

    def call(self, action: Action) -> Call:
        """Carry out a call whose arguments fit the tool's schema."""
        schema = next(tool.parameters for tool in self.program.tools[:-1] if tool.name == action.tool)
        try:
            arguments = json.dumps(_typed(action.args, schema), ensure_ascii=False, allow_nan=False)
        except (ValueError, OverflowError):
            return Call(action, "A number is out of range.")
        if len(arguments) > MAX_TEXT:
            return Call(action, f"The arguments are longer than {MAX_TEXT:,} characters.")
        who = clipped(str(action), 200)
        code = f"_envrig_tool(tool_{action.tool}, _envrig_arguments, {MAX_TEXT + 2})"
        reply = self._run(who, code, _envrig_arguments=arguments.encode(errors="replace").decode())
        if not isinstance(reply, str):
            raise ProgramError(f"{who} returned nothing that can be shown.")
        if reply == "jnull" and action.tool in self.program.must_return:
            raise ProgramError(f"{who} returned None. Return a string on every path.")
        text = reply[1:]
        return Call(action, clipped(text, MAX_TEXT), reply[:1] == "j" and len(text) <= MAX_TEXT)

    def judge(self) -> dict[str, str]:
        """The tests that fail, with their errors. Tests may change the world, so play no further in this one.

        Any exception fails a test: a solver who drops a table has lost, and has not broken the episode.
        """
        tests = self.program.tests
        errors = self._run("A test", f"[{', '.join(f'_envrig_test({test})' for test in tests)}]")
        if not isinstance(errors, list) or len(errors) != len(tests) or {type(e) for e in errors} - {str, type(None)}:
            raise ProgramError("The tests gave no verdict.")
        return {test: error for test, error in zip(tests, errors, strict=True) if error is not None}

    def run_test(self, test: str) -> None:
        """Run one test, and raise its error with the line that caused it."""
        self._run(test, f"{test}(_envrig_state)\nNone")

    def scramble(self, key: str) -> None:
        """Change every value that the state holds under this key, at any depth, to see what depends on it."""
        self._run("Changing the state", "_envrig_scramble(_envrig_state, _envrig_key, 6)", _envrig_key=key)

    def contents(self) -> dict[str, str]:
        """The state and the tables as text, by place. It holds the verifier's secrets."""
        text = self._run("Reading the state", "_envrig_text(_envrig_flatten('state', _envrig_state, 5, {}))")
        try:
            found = dict(json.loads(text)) if isinstance(text, str) and len(text) <= _MAX_CONTENTS else {}
            tables = self._db.tables() if self._database or self._log else {}
        except (ValueError, TypeError, RecursionError, Refusal):
            return {}
        rows = {f"table {name}": repr(sorted(rows, key=repr)) for name, rows in tables.items()}
        return {str(place): str(value) for place, value in found.items()} | rows

    def tables(self) -> dict[str, Table]:
        """The tables and views, the latter without rows."""
        try:
            rows = self._db.tables()
            return {name: Table(*schema, rows.get(name)) for name, schema in self._db.schema().items()}
        except Refusal:
            return {}

    def snapshot(self) -> Snapshot:
        return Snapshot(self._interpreter.snapshot(), tuple(self._database.log) if self._database else self._log)

    def close(self) -> None:
        self._interpreter.close()
        if self._database:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _db(self) -> Database:
        if self._database is None:
            self._database = Database(f"{self.seed} {self._noise}", clock_of(self._noise), self._log)
        return self._database

    def _sql(self, *given: object) -> object:
        began = time.thread_time()
        try:
            match given:
                case (str(query), list() | tuple() | dict() as params):
                    return self._db.query(query, params)
            raise Refusal("sql() takes a string and a list of parameters")
        finally:
            if self.meter:
                self.meter(time.thread_time() - began)

    def _run(self, who: str, code: str, **inputs: str) -> object:
        try:
            return self._interpreter.run(code, **inputs)
        except CodeError as error:
            raise program_error(who, error, self.program.source) from None


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _typed(value: Any, schema: Mapping[str, Any]) -> Any:
    """JSON Schema lets 3.0 pass for an integer, and `range` does not. Nor does SQLite take one past 64 bits."""
    kinds = [schema, *schema.get("anyOf", ())]
    if isinstance(value, dict):
        return {key: _typed(item, schema.get("properties", {}).get(key, {})) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_typed(item, next((kind["items"] for kind in kinds if "items" in kind), {})) for item in value]
    if isinstance(value, float) and value.is_integer() and any(kind.get("type") == "integer" for kind in kinds):
        value = int(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        raise OverflowError
    return value
