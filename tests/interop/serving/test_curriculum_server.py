"""`envrig serve --curriculum` and its client."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest
from corridor import Corridor, Drafting, walker
from served import CORRIDOR, PATIENCE

import envrig
from envrig import InputError, RemoteCurriculum, RunStopped
from envrig.api.serve_curriculum import serve_curriculum_async
from envrig.cli import main
from envrig.runtime.codec import to_json

LOSER, WINNER = walker(0), walker(1)


@asynccontextmanager
async def serving(**settings):
    ready = asyncio.get_running_loop().create_future()
    settings = {"env": Corridor, "limit": 1, "port": 0, "group_size": 4, **settings}
    server = asyncio.create_task(serve_curriculum_async(**settings, on_ready=ready.set_result))
    await asyncio.wait([ready, server], return_when=asyncio.FIRST_COMPLETED)
    try:
        yield ready.result() if ready.done() else server.result()
    finally:
        server.cancel()
        with suppress(asyncio.CancelledError):
            await server


async def ask(url, path="", body=None, **headers):
    data = body if isinstance(body, bytes | None) else json.dumps(body)
    async with aiohttp.request("GET" if body is None else "POST", url + path, data=data, headers=headers) as answer:
        return answer.status, await answer.text()


async def counts(url):
    told = json.loads((await ask(url, "/curriculum"))[1])
    return told["groups_waiting"], told["groups_complete"], told["groups_timed_out"], told["episodes_late"]


async def first_harnessed(client):
    """The key of the first group that draws a harness. The rigger works in the background."""
    async with asyncio.timeout(PATIENCE):
        number = 0
        while not (await client.draw(("next", number))).components:
            number += 1
            await asyncio.sleep(0.01)
    return "next", number


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ENVRIG_SERVE_TOKEN", raising=False)


def test_episodes_from_several_clients_make_one_group_and_its_losses_bring_help():
    async def run():
        async with serving() as url, RemoteCurriculum(url, env=Corridor) as a, RemoteCurriculum(url, env=Corridor) as b:
            played = await asyncio.gather(*(client.rollout("first", LOSER) for client in (a, b, a)))
            assert [one.reward for one in played] == [0, 0, 0]
            assert await counts(url) == (1, 0, 0, 0)
            assert not (await b.draw("too early")).components
            await b.rollout("first", LOSER)
            key = await first_harnessed(a)
            assert envrig.check(await b.draw(key), env=Corridor).ok
            one, other = [await client.rollout(key, WINNER) for client in (a, b)]
            assert (one.reward, other.reward) == (1, 1)
            assert one.episode.first.choices == other.episode.first.choices  # they share the contracts' seed
            assert (await a.rollout("first", WINNER)).reward == 1
            assert await counts(url) == (1, 1, 0, 1)

    asyncio.run(run())


def test_many_requests_at_once_share_a_few_connections(monkeypatch):
    accepted, accept = [], socket.socket.accept

    def counted(listener):
        accepted.append(connection := accept(listener))
        return connection

    async def run():
        async with serving() as url, RemoteCurriculum(url) as client:
            monkeypatch.setattr(socket.socket, "accept", counted)
            return await asyncio.gather(*(client.draw("one") for _ in range(200)))

    assert len(asyncio.run(run())) == 200
    assert 0 < len(accepted) < 100


def test_a_group_that_is_never_completed_is_learnt_from_after_the_timeout(capsys):
    async def run():
        async with serving(group_timeout=0.05) as url, RemoteCurriculum(url, env=Corridor) as client:
            await client.rollout(1, LOSER)
            await first_harnessed(client)
            assert await counts(url) == (0, 0, 1, 0)

    asyncio.run(run())
    assert "kept in runs/curriculum-" in capsys.readouterr().err


def test_a_win_is_trained_on_only_if_its_harness_can_be_certified():
    class Random(Corridor):
        deterministic = False

    async def played(contract):
        draft = envrig.Draft([envrig.Component(contract={"code": contract})], "unexplained")
        async with (
            serving(env=Random, designer=Drafting(draft), group_size=1, out=str(len(contract))) as url,
            RemoteCurriculum(url, env=Random) as client,
        ):
            await client.rollout("bare", LOSER)
            key = await first_harnessed(client)
            return [(await client.rollout(key, agent, group_size=3)).reward for agent in (LOSER, WINNER, LOSER)]

    harmless = "def filter_observation(obs, ctx):\n    obs.text = 'Look. ' + obs.text\n    return obs"
    crashing = "def filter_action(action, ctx):\n    assert 'black' not in action.args['text']\n    return action"
    assert asyncio.run(played(harmless)) == [0, 1, 0]
    assert asyncio.run(played(crashing))[1] is None


def test_a_repeated_report_counts_once_and_bad_requests_are_explained():
    async def run():
        async with serving(max_message=20_000) as url, RemoteCurriculum(url, env=Corridor) as client:
            episode = json.loads(to_json((await client.play(await client.draw("g"), LOSER)).episode))
            good = {"group": "g", "id": "a", "group_size": 2, "episode": episode}
            for _ in range(2):
                assert await ask(url, "/curriculum/report", good) == (200, '{"trainable": true}')
            for body, said in [
                (b"{", "not JSON"),
                ([], "In the request"),
                ({**good, "group": "other"}, "never drawn"),
                ({**good, "group": 0.5}, "`group`"),
                ({**good, "group_size": 0}, "`group_size`"),
                ({**good, "episode": {**episode, "task": "8-z"}}, "has an episode of '8-z'"),
                ({**good, "episode": {**episode, "verdict": [True, float("nan")]}}, "`verdict.1`"),
                ({**good, "episode": {**episode, "verdict": None}}, "either a `verdict` or an `error`"),
                ({**good, "episode": {**episode, "steps": [[1]]}}, "`steps.0"),
                ({**good, "episode": {**episode, "choices": []}}, "cannot be read"),
            ]:
                status, text = await ask(url, "/curriculum/report", body)
                assert (status, said in text) == (400, True), text
            assert (await ask(url, "/curriculum/report", b" " * 30_000))[0] == 413
            assert await counts(url) == (1, 0, 0, 0)
            with pytest.raises(InputError, match="no task of this curriculum"):
                await client.draw("h", task="8-z")
            with pytest.raises(InputError, match="async function of a Session"):
                await client.rollout("g", "learner")
            with pytest.raises(InputError, match="takes the Harness"):
                await client.play("8-a", LOSER)

    asyncio.run(run())


def test_it_has_the_guards_of_the_openenv_server():
    async def run():
        with pytest.raises(InputError, match="needs a token"):
            await serve_curriculum_async(host="0.0.0.0", port=0)
        async with serving() as url:
            assert (await ask(url, "/curriculum", Host="rebound.example"))[0] == 403
            assert (await ask(url, "/curriculum/draw", {"group": 1}, Origin="http://other.example"))[0] == 403
        async with serving(token="sesame") as url:
            assert (await ask(url, "/health"))[0] == 200
            assert (await ask(url, "/curriculum/draw", {"group": 1}))[0] == 401
            with pytest.raises(InputError, match=r"401.*ENVRIG_SERVE_TOKEN"):
                await RemoteCurriculum(url, token="wrong").draw(1)
            assert (await RemoteCurriculum(url, token="sesame").draw(1)).task == "8-a"

    asyncio.run(run())


def test_a_client_plays_under_the_servers_settings_and_refuses_other_code():
    class Edited(Corridor):
        max_steps = 9

    Edited.__name__ = "Corridor"

    async def run():
        async with serving(max_steps=2, metric="score") as url:
            assert (await RemoteCurriculum(url, env=Corridor).rollout(1, WINNER)).reward == 2 / 8
            with pytest.raises(InputError, match="with the same code"):
                await RemoteCurriculum(url, env=Edited).rollout(1, WINNER)

    asyncio.run(run())


def test_a_client_gives_up_on_a_server_that_stays_away():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(RunStopped, match=r"was away for 0\.2 s"):
            asyncio.run(RemoteCurriculum(f"http://127.0.0.1:{deaf.getsockname()[1]}", patience=0.2).draw(1))


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        ("--curriculum --mcp", "--mcp cannot go with --curriculum"),
        ("--curriculum --idle-timeout 3", "--idle-timeout cannot go with --curriculum"),
        ("--group-size 3", "--group-size needs --curriculum"),
    ],
)
def test_flags_of_the_other_kind_of_server_are_refused(argv, said, capsys):
    assert main(["serve", *argv.split()]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.slow
def test_a_killed_server_resumes_with_its_draws_and_half_reported_groups():
    def start(port):
        argv = f"-m envrig serve --curriculum --env {CORRIDOR} --group-size 2 --json --port {port}".split()
        servers.append(subprocess.Popen([sys.executable, *argv], stdout=subprocess.PIPE, text=True))
        return json.loads(servers[-1].stdout.readline())["url"]

    async def run():
        url = start(0)
        async with RemoteCurriculum(url, env=CORRIDOR) as client:
            drawn = [await client.draw(number) for number in range(5)]
            await client.rollout(0, LOSER)
            under_way = await client.play(drawn[0], LOSER)
            servers[0].kill()
            servers[0].wait()
            reporting = asyncio.create_task(client.report(0, under_way.episode))
            await asyncio.to_thread(start, url.rpartition(":")[2])
            assert await reporting
            assert await counts(url) == (0, 1, 0, 0)
            assert [await client.draw(number) for number in reversed(range(5))] == drawn[::-1]
            await first_harnessed(client)

    servers = []
    try:
        asyncio.run(run())
    finally:
        for server in servers:
            server.terminate()
            server.communicate(timeout=PATIENCE)
    assert servers[1].returncode == 0
