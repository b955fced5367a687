import asyncio
import json
import shutil
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import pytest
from corridor import DOORS, Corridor, right_door
from scripted import DROP, Scripted, call, error, events, text

import envrig
from envrig.core.types import Tokens
from envrig.models.chat import Call, ContextFull
from envrig.models.prices import read_prices
from envrig.runtime.ledger import Ledger
from envrig.runtime.store import Store
from envrig.train.skills.embeddings import Embeddings

SAVED = Path(__file__).parents[1] / "formats" / "notes-v1" / "call.json"


def right_action(messages):
    room = sum(message["role"] == "assistant" for message in messages)
    return {"text": f"open {DOORS[right_door(room)]} {room}"}


class Biller:
    """A model that wins every corridor, obeys its cap on output, and keeps its own bill."""

    name = "biller"

    def __init__(self, lengths=(20,), failing=0.0, seed=0):
        self._lengths, self._failing, self._random = lengths, failing, Random(seed)
        self.bill, self.answered = [], []
        self.at_once = self.most_at_once = 0

    async def complete(self, messages, *, seed=None, max_tokens=None, **_):
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            for _ in range(self._random.randint(1, 20)):
                await asyncio.sleep(0)
        finally:
            self.at_once -= 1
        if self._random.random() < self._failing:
            raise ConnectionError("down")
        wanted = Random(seed).choice(self._lengths)
        tokens = Tokens(self.name, len(json.dumps(messages)) // 2, min(wanted, max_tokens or wanted))
        self.bill.append(tokens.input + tokens.output)
        if tokens.output < wanted:
            return envrig.Reply("", cut_off=True, tokens=tokens)
        self.answered.append(seed)
        return envrig.Reply("", (Call("c", "do", right_action(messages)),), tokens=tokens)


def spent(result):
    return sum(row.tokens for row in result.spending)


def stopped(**options):
    with pytest.raises(envrig.RunStopped, match="Reached max_") as stop:
        envrig.evaluate(**options)
    return stop.value.result


@pytest.mark.parametrize("seed", [*range(1, 5), *(pytest.param(n, marks=pytest.mark.slow) for n in range(5, 16))])
def test_no_run_passes_its_limit_by_more_than_one_call_and_no_answer_is_bought_twice(seed, tmp_path):
    random = Random(seed)
    lengths = [5, 50, random.choice([50, 3000, 20_000])]
    model = Biller(lengths, failing=random.choice([0, 0.05]), seed=seed)
    tasks = ["1-first", *(f"{random.choice([1, 2, 9])}-{n}" for n in range(23))]
    options = {"env": Corridor, "agent": model, "task": tasks, "out": tmp_path, "price": {"biller": (1, 1)}}
    limit = 0
    while True:
        limit += random.randint(1, 12) * max(*lengths, 1000)
        given = random.choice([{"max_tokens": limit}, {"max_cost": limit / 1e6}])
        try:
            result = envrig.evaluate(**options, **given, concurrency=random.choice([1, 3, 64]))
        except envrig.RunStopped as stop:
            result = stop.result
        assert spent(result) == sum(model.bill) <= limit + max(model.bill)
        if result.episodes == len(tasks):
            break
    assert (result.success_rate, result.cut_offs) == (1, 0)
    if not model._failing:
        assert len(model.answered) == len(set(model.answered)) == sum(int(task[0]) for task in tasks)
    with closing(Store.read(tmp_path)) as store:
        assert not store.notes("call")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_first_episode_that_fails_for_nothing_does_not_lift_the_limit(workers, tmp_path):
    def answer(body):
        if len(server.requests) == 1:
            return error(400, "bad request")
        return call("do", right_action(body["messages"]), usage=(400, 600))

    options = {"env": Corridor, "limit": 4, "concurrency": 64, "out": tmp_path, "price": {"scripted": (10, 10)}}
    with Scripted(answer) as server:
        result = stopped(**options, agent=server.spec, max_cost=0.125, workers=workers)
        assert len(server.requests) == 1 + 13
        assert result.spending[0].cost == pytest.approx(0.13)
        assert envrig.evaluate(**options, agent=server.spec, workers=workers).success_rate == 1
        assert len(server.requests) == 1 + 4 * 8


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_empty_replies_that_are_billed_count_and_the_limit_ends_their_retries(workers, monkeypatch):
    monkeypatch.setattr("envrig.models.retries.backoff", lambda *_: 0)
    with Scripted(lambda _: text(None, usage=(1000, 0))) as server:
        result = stopped(env=Corridor, limit=2, agent=server.spec, max_tokens=2500, workers=workers)
    assert spent(result) == 1000 * len(server.requests) == 3000


@pytest.mark.parametrize(("fault", "uncounted"), [(events({"choices": []}, done=False), 1), (DROP, 1), (error(500), 0)])
def test_a_reply_that_broke_off_is_an_uncounted_call(fault, uncounted, monkeypatch):
    def answer(body):
        return fault if len(server.requests) in (1, 3) else call("do", right_action(body["messages"]), usage=(9, 1))

    monkeypatch.setattr("envrig.models.retries.backoff", lambda *_: 0)
    with Scripted(answer) as server:
        (row,) = envrig.evaluate(env=Corridor, task="2-a", agent=server.spec, max_tokens=10**6).spending
    assert (row.calls, row.uncounted_calls, row.tokens) == (2 + uncounted, uncounted, 20)


def test_a_listed_price_keeps_the_limit_at_high_concurrency():
    model = Biller(lengths=(50, 2000))
    model.name = "openai/gpt-4o"
    result = stopped(env=Corridor, agent=model, rollouts=8, concurrency=64, max_cost=0.25)
    assert 0.25 <= result.spending[0].cost <= 0.25 + 0.025


def test_a_call_whose_input_leaves_out_the_cache_is_not_free():
    with closing(Store(":memory:")) as store:
        ledger = Ledger(store, max_cost=0.01, prices=read_prices({"m": (10, 10, 1, 20)}))
        ledger.add("agent", [Tokens("m", 100, 0), late := Tokens("m", 10, 0, cached=1000, cache_written=500)])
        assert ledger.share(late) == pytest.approx(1.11)
        with pytest.raises(envrig.RunStopped, match=r"Reached max_cost.*1,610 tokens"):
            ledger.check()


def test_the_embedder_stops_at_the_limit_between_batches():
    class Vectors:
        name = "vectors"

        async def vectors(self, texts):
            return [[1.0]] * len(texts), Tokens(self.name, len(texts), 0)

    with closing(Store(":memory:")) as store:
        ledger = Ledger(store, max_tokens=100)
        with pytest.raises(envrig.RunStopped, match="Reached max_tokens"):
            asyncio.run(Embeddings(Vectors(), store, ledger).embed([str(n) for n in range(640)]))
        assert (ledger.rows[0].calls, len(store.notes("vector"))) == (2, 128)


def test_a_model_without_a_cap_is_not_called_one_at_a_time():
    model = Biller()
    envrig.evaluate(env=Corridor, agent=model, concurrency=12, max_tokens=200_000)
    assert model.most_at_once == 12


def test_a_server_that_has_no_room_for_a_lowered_cap_costs_no_episode():
    class Small(Biller):
        async def complete(self, messages, *, max_tokens=None, **options):
            if max_tokens:
                raise ContextFull("the prompt and the cap exceed the context")
            return await super().complete(messages, **options)

    assert envrig.evaluate(env=Corridor, agent=Small(), max_tokens=200_000).success_rate == 1


def test_a_tight_limit_buys_whole_episodes():
    whole = spent(envrig.evaluate(env=Corridor, agent=Biller(), limit=1))
    assert stopped(env=Corridor, agent=Biller(), rollouts=6, concurrency=64, max_tokens=10 * whole).episodes >= 8


def test_an_interrupted_episode_resumes_from_its_last_answer(tmp_path):
    class Interrupted(Biller):
        async def complete(self, messages, **options):
            if len(self.answered) == 5 and not interrupted:
                interrupted.append(run.cancel())
            return await super().complete(messages, **options)

    async def interrupt():
        nonlocal run
        run = asyncio.create_task(envrig.evaluate_async(**options))
        await asyncio.wait([run])

    model, interrupted, run = Interrupted(), [], None
    options = {"env": Corridor, "agent": model, "limit": 1, "out": tmp_path}
    asyncio.run(interrupt())
    assert run.cancelled()
    result = envrig.evaluate(**options, keep_episodes=True)
    assert len(model.answered) == result.spending[0].calls == len(result.played[0].tokens) == 8


def test_a_saved_answer_is_not_given_to_another_request(tmp_path):
    class Changing(Corridor):
        def _room(self):
            return super()._room() + (weather if self.at == 2 else "")

    model, weather = Biller(), " It rains."
    options = {"env": Changing, "agent": model, "limit": 1, "out": tmp_path}
    stopped(**options, max_tokens=2500)
    before, weather = len(model.answered), " It snows."
    envrig.evaluate(**options)
    assert 2 < before < 8
    assert len(model.answered) == before + 6


def test_the_stored_calls_of_format_1_are_reused_and_a_later_format_is_refused(tmp_path):
    model = Biller()
    options = {"env": Corridor, "agent": model, "limit": 1}
    stopped(**options, max_tokens=1, out=tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for folder, version in (("a", 1), ("b", 2)):
        with closing(Store(tmp_path / folder / "run.sqlite")) as store:
            ((key, new),) = store.notes("call").items()
            # The request's digest changes with the wording of the prompt.
            store.put_note("call", key, json.loads(SAVED.read_text()) | {"request": new["request"], "format": version})
    (episode,) = envrig.evaluate(**options, out=tmp_path / "a", keep_episodes=True).played
    assert (episode.won, episode.tokens[0], len(model.answered)) == (True, Tokens("biller", 123, 45), 8)
    with pytest.raises(envrig.InputError, match="Upgrade envrig"):
        envrig.evaluate(**options, out=tmp_path / "b")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_own_agent_is_stopped_between_steps_though_its_first_episodes_are_cheap(workers):
    async def spends_at_each_step(session):
        while not session.done:
            await asyncio.sleep(0)
            session.report_tokens("mine", 90, 10)
            with suppress(Exception):  # as agent frameworks do
                await session.step((await session.privileged.solution())[0])

    tasks = [f"{1 if n < 20 else 19}-{n}" for n in range(80)]
    options = {"env": Corridor, "agent": spends_at_each_step, "task": tasks, "concurrency": 64, "workers": workers}
    assert 5000 <= spent(stopped(**options, max_tokens=5000)) <= 5250 + 100


def test_an_own_agent_can_call_a_model_through_the_session():
    async def agent(session):
        while not session.done:
            await session.call_model(model, [{"role": "user", "content": session.goal}], seed=session.seed)
            await session.step((await session.privileged.solution())[0])

    model = Biller()
    result = stopped(env=Corridor, agent=agent, rollouts=4, max_tokens=300)
    assert 300 <= spent(result) == sum(model.bill) <= 300 + max(model.bill)


def test_a_curriculums_own_episodes_keep_the_limit():
    async def train():
        async with envrig.Curriculum(env=Corridor, max_tokens=3000) as curriculum:
            await curriculum.play(await curriculum.draw(0), model, rollouts=16)

    model = Biller()
    with pytest.raises(envrig.RunStopped, match="Reached max_tokens"):
        asyncio.run(train())
    assert 3000 <= sum(model.bill) <= 3000 + max(model.bill)


def test_the_designers_calls_keep_the_limit():
    model = Biller(lengths=(3000,))
    tasks = [f"{rooms}-a" for rooms in range(2, 12)]
    with pytest.raises(envrig.RunStopped, match="Reached max_tokens"):
        envrig.rig(env=Corridor, agent="reference", designer=model, task=tasks, max_tokens=20_000, concurrency=64)
    assert 20_000 <= sum(model.bill) <= 20_000 + max(model.bill)
