"""`openenv:URL` against envrig's own server. tests/openenv_peers has servers built with OpenEnv's package."""

import socket

import pytest
from corridor import Corridor, walker
from served import STICKY, STICKY_WAY, serving

import envrig


def test_a_served_harness_plays_as_it_does_at_home(tmp_path):
    (file := tmp_path / "sticky.yaml").write_text(STICKY)
    home = envrig.play(env=Corridor, harness=file, actions=STICKY_WAY)
    with serving(env=Corridor, harness=file) as url:
        away = envrig.play(env=f"openenv:{url}", task="sticky", actions=STICKY_WAY)
    assert away.won
    assert (away.first, [s.shown for s in away.steps]) == (home.first, [s.shown for s in home.steps])


def test_more_episodes_than_the_server_has_sessions_take_turns():
    with serving(env=Corridor, task=["2-a", "3-b"], max_sessions=1) as url:
        result = envrig.evaluate(env=f"openenv:{url}", agent=walker(1), rollouts=3, concurrency=4)
    assert (result.episodes, result.errors, result.success_rate) == (6, 0, 1)


def test_the_token_comes_from_the_environment_or_the_url_and_stays_out_of_the_run(tmp_path, monkeypatch):
    monkeypatch.delenv("ENVRIG_OPENENV_TOKEN", raising=False)
    with serving(env=Corridor, task="2-a", token="sesame") as url:
        with pytest.raises(envrig.InputError, match="ENVRIG_OPENENV_TOKEN"):
            envrig.evaluate(env=f"openenv:{url}", agent="idle")
        inside = url.replace("://", "://envrig:sesame@")
        assert envrig.evaluate(env=f"openenv:{inside}", agent=walker(1), rollouts=1, out=tmp_path).success_rate == 1
        monkeypatch.setenv("ENVRIG_OPENENV_TOKEN", "sesame")
        assert envrig.evaluate(env=f"openenv:{url}", agent=walker(1), rollouts=1).success_rate == 1
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_fault_on_the_server_is_an_error_and_no_failure():
    class Brittle(Corridor):
        def step(self, action):
            if self.rooms == 3:
                raise RuntimeError
            return super().step(action)

    with serving(env=Brittle, task=["2-a", "3-b"]) as url:
        result = envrig.evaluate(env=f"openenv:{url}", agent=walker(1), rollouts=1)
    assert (result.errors, result.success_rate) == (1, 1)


def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(envrig.InputError, match=f"No OpenEnv server answers at http://{address}"):
            envrig.evaluate(env=f"openenv:{address}", agent="idle")


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs a server's address"), ({"resets": "easy"}, "'resets'"), ({"min_reward": "high"}, "'min_reward'")],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(envrig.InputError, match=message):
        envrig.evaluate(env="openenv", options=options, agent="idle")
