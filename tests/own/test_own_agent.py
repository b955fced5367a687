import asyncio
import contextlib
import functools
import socket
import sys
import time

import pytest
from own.workshop import Workshop, coder, never_tests
from scripted import Scripted, call, text

import envrig
from envrig import Action, InputError
from envrig.core.session import play_episode
from envrig.system.imports import load_object

TIMEOUT = 0.3


def first_goes(wrong):
    """An agent that goes wrong on one task, while the others are in flight."""

    async def agent(session):
        await asyncio.sleep(0)
        if "port" in session.goal:
            await wrong(session)
        await never_tests(session)

    return agent


async def raises(session):
    raise KeyError("no such customer")


async def exits(session):
    sys.exit(3)


async def cancels_itself(session):
    raise asyncio.CancelledError


@pytest.mark.parametrize("wrong", [raises, exits, cancels_itself])
def test_an_exception_is_recorded_with_its_traceback_and_is_in_no_rate(wrong):
    result = envrig.evaluate(env=Workshop, agent=first_goes(wrong))
    assert (result.episodes, result.errors, result.success_rate) == (4, 1, 1)
    assert f"in {wrong.__name__}" in result.error_messages[0]


async def awaits_forever(session):
    await asyncio.Event().wait()


async def sleeps(session):
    time.sleep(1000)  # noqa: ASYNC251


async def spins(session):
    while True:
        pass


async def reads_a_silent_socket(session):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.recv(1)


async def blocks_in_a_task_of_its_own(session):
    await asyncio.gather(sleeps(session))


async def swallows_one_cancellation(session):
    with contextlib.suppress(BaseException):
        await asyncio.sleep(1000)


async def swallows_every_cancellation(session):
    while True:
        await swallows_one_cancellation(session)


async def swallows_the_end_of_the_episode(session):
    while True:
        with contextlib.suppress(BaseException):
            await session.step(Action("submit"))


@pytest.mark.parametrize(
    "hang",
    [
        awaits_forever,
        sleeps,
        spins,
        reads_a_silent_socket,
        blocks_in_a_task_of_its_own,
        swallows_one_cancellation,
        swallows_every_cancellation,
        swallows_the_end_of_the_episode,
    ],
)
def test_a_hang_costs_its_own_episode_and_no_other(hang):
    result = envrig.evaluate(env=Workshop, agent=first_goes(hang), timeout=TIMEOUT)
    assert (result.episodes, result.errors, result.success_rate) == (4, 1, 1)
    assert "took no step for 0.3 s" in result.error_messages[0]


def test_the_error_of_a_hang_shows_where_the_agent_was():
    result = envrig.evaluate(env=Workshop, agent=sleeps, limit=1, timeout=TIMEOUT)
    assert "time.sleep(1000)" in result.error_messages[0]


async def spins_in_a_task_of_its_own(session):
    await asyncio.gather(spins(session))


@pytest.mark.parametrize("hang", [spins, spins_in_a_task_of_its_own])
def test_a_busy_loop_is_stopped_beside_a_running_loop_too(hang):
    async def cell():
        return envrig.evaluate(env=Workshop, agent=first_goes(hang), timeout=TIMEOUT)

    result = asyncio.run(cell())
    assert (result.episodes, result.errors) == (4, 1)


@pytest.mark.slow
def test_time_that_other_episodes_block_the_loop_for_is_not_held_against_an_agent():
    async def sync_sdk(session):
        await asyncio.sleep(0)
        time.sleep(1.6)  # noqa: ASYNC251
        await never_tests(session)

    result = envrig.evaluate(env=Workshop, agent=sync_sdk, timeout=3, limit=4)
    assert (result.episodes, result.errors) == (4, 0)
    assert any("blocks the event loop" in warning for warning in result.warnings)


def test_the_callers_task_factory_keeps_working_and_is_left_in_place():
    made = []

    def factory(loop, coro, **options):
        made.append(coro.__name__)
        return asyncio.Task(coro, loop=loop, **options)

    async def agent(session):
        await asyncio.create_task(with_tries(session, 1))

    async def main():
        asyncio.get_running_loop().set_task_factory(factory)
        await envrig.evaluate_async(env=Workshop, agent=agent, limit=2)
        return asyncio.get_running_loop().get_task_factory()

    assert asyncio.run(main()) is factory
    assert made.count("with_tries") == 2


def test_the_session_counts_steps_and_records_what_the_agent_declares():
    async def agent(session):
        budget = session.max_steps
        assert (await session.invalid_turn("format", "No action.")).text == "No action."
        assert (session.steps_taken, session.steps_left) == (1, budget - 1)
        session.report_tokens("m", 10, 2, cached=4, cache_written=1)
        session.warn("Odd.")
        session.stop(context_full=True)
        assert session.done

    episode = asyncio.run(play_episode(Workshop(), "port", 0, agent))
    assert (episode.error, episode.stop, episode.warnings) == (None, "context_full", ("Odd.",))
    assert (episode.steps[0].slip, episode.tokens[0].cached, episode.tokens[0].cache_written) == ("format", 4, 1)


def test_an_agents_own_cancellations_are_its_own_affair():
    async def agent(session):
        for _ in range(30):  # as anyio's cancel scopes do
            asyncio.current_task().cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0)
        await never_tests(session)

    assert envrig.evaluate(env=Workshop, agent=agent, limit=1).success_rate == 1


def test_a_task_left_behind_cannot_touch_a_later_episode():
    sessions = []

    async def agent(session):
        sessions.append(session)
        if len(sessions) == 2:
            await asyncio.gather(sessions[0].step(Action("submit")), return_exceptions=True)
            await session.step(Action("write_file", {"path": "app.cfg", "content": "port = 7004"}))

    result = envrig.evaluate(env=Workshop, agent=agent, task="port", rollouts=2, concurrency=1)
    assert (result.episodes, result.success_rate) == (2, 0)


def test_agents_share_the_callers_loop_so_that_its_clients_work():
    async def main():
        loops = set()

        async def agent(session):
            loops.add(asyncio.get_running_loop())

        await envrig.evaluate_async(env=Workshop, agent=agent)
        return loops == {asyncio.get_running_loop()}

    assert asyncio.run(main())


async def with_tries(session, tries):
    await coder(True, tries)(session)


@pytest.mark.parametrize(
    "pair",
    [(coder(True, 1), coder(True, 2)), [functools.partial(with_tries, tries=tries) for tries in (1, 2)]],
    ids=["closures", "partials"],
)
def test_two_agents_made_from_one_function_do_not_resume_each_others_run(pair, tmp_path):
    for _ in range(2):
        envrig.evaluate(env=Workshop, agent=pair[0], out=tmp_path)
    with pytest.raises(InputError, match="agent"):
        envrig.evaluate(env=Workshop, agent=pair[1], out=tmp_path)


async def takes_nothing(): ...


@pytest.mark.parametrize("agent", [lambda session: None, takes_nothing, Workshop])
def test_what_is_no_agent_is_refused(agent):
    with pytest.raises(InputError, match="session"):
        envrig.evaluate(env=Workshop, agent=agent)


def test_the_agent_gets_schemas_in_each_sdks_form():
    seen = {}

    async def agent(session):
        seen.update({form: session.tool_schemas(form)[0] for form in ("openai", "responses", "anthropic")})

    asyncio.run(play_episode(Workshop(), "port", 0, agent))
    schema = Workshop.tools[0].parameters
    assert seen["openai"]["function"]["parameters"] == seen["responses"]["parameters"] == schema
    assert seen["anthropic"] == {"name": "read_file", "description": "", "input_schema": schema}


@pytest.mark.slow
def test_a_pydantic_ai_agent_holds_a_conversation_and_its_tokens_count(desk, example, monkeypatch):
    pytest.importorskip("pydantic_ai")
    win = []

    async def recorder(session):
        await load_object(example("clerks.py", "mended").removeprefix("py:"))(session)
        win.extend(step.action for step in session.privileged.steps)

    task = {"env": desk, "task": "refund-cancel-later"}
    assert envrig.evaluate(agent=recorder, **task).success_rate == 1
    script = [
        text(a.args["text"], usage=(100, 10)) if a.tool == "reply" else call(a.tool, a.args, usage=(100, 10))
        for a in win
    ]
    with Scripted(script) as server:
        monkeypatch.setenv("AGENT_MODEL", "openai-chat:scripted")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        result = envrig.evaluate(agent=example("framework_agent.py", "agent"), **task)
    assert (result.error_messages, result.success_rate) == ((), 1)
    (row,) = result.spending
    assert (row.role, row.calls, row.input_tokens, row.output_tokens) == (
        "agent",
        len(win),
        100 * len(win),
        10 * len(win),
    )
    assert "refund_order" in [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert any("One more thing" in str(message["content"]) for message in server.requests[-1]["messages"])
