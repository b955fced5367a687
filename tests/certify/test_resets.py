import threading

import pytest
from certify.builders import (
    FINISH,
    LOOK_UP,
    POLICY,
    REFUND,
    SOLUTION,
    WIN,
    Desk,
    LiveDesk,
    chain,
    check,
    code,
    desk,
    envs_of,
    house,
    kinds,
    kit,
    play,
    stage,
    texts,
)

import envrig
from envrig import Action, Observation, Tool
from envrig.certify import certify, find_witness, precheck, shortened
from envrig.cli import main
from envrig.envs.house import House
from envrig.runtime.pool import EnvPool

FLAKY = kit("fail_first_try", pattern="^refund", share=0.5)
RETRYING = [LOOK_UP, REFUND, REFUND, FINISH]


class HostedDesk(Desk):
    runs_in = "thread"


class NoSnapshots(House):
    runs_in = "thread"

    def snapshot(self):
        return None


def rollouts(harness, env=HostedDesk, actions=RETRYING):
    return [play(harness, actions, env, seed) for seed in range(4)]


def counted(harness, env, **given):
    with envs_of(env) as envs:
        return certify(harness, envs, **given), envs.resets


@pytest.mark.parametrize("cap", [0, 1, 2, 3, 5, 8, 30])
@pytest.mark.parametrize("env", [HostedDesk, LiveDesk])
def test_the_cap_is_never_exceeded_and_the_count_is_the_pools(cap, env):
    result, resets = counted(desk(FLAKY), env, played=rollouts(desk(FLAKY), env), resets=cap)
    assert result.resets == resets <= cap
    assert result.ok or (cap < 3 and kinds(result) == ["unsolved"] and "cap" in result.faults[0].message)


def test_played_episodes_settle_the_witness_luck_and_inert_in_one_reset():
    result = check(desk(FLAKY), HostedDesk, played=rollouts(desk(FLAKY), actions=[*RETRYING[:1], *RETRYING]), resets=3)
    assert result.certificate.witness_from == "played win"
    assert play(desk(FLAKY), result.witness, Desk).won
    assert not {"luck", "inert", "unfair"} & set(result.certificate.skipped)


def test_the_certificate_says_what_was_skipped_and_check_prints_it(tmp_path, capsys):
    harness = house(kit("fail_first_try", pattern="^take"), env="py")
    played = [play(harness, [*SOLUTION[:3], *SOLUTION[2:]], NoSnapshots)]
    short, enough = (check(harness, NoSnapshots, played=played, resets=cap) for cap in (2, 30))
    assert "trivial" in short.certificate.skipped
    assert enough.certificate.skipped == ()
    for name, result in [("short", short), ("enough", enough)]:
        update = {"env": "house", "witness": result.witness, "certificate": result.certificate}
        envrig.save_harness(harness.model_copy(update=update), tmp_path / f"{name}.yaml")
        text = (tmp_path / f"{name}.yaml").read_text()
        assert ("skipped" in text) == ("format: 2" in text) == (name == "short")
        assert envrig.load_harness(tmp_path / f"{name}.yaml").certificate == result.certificate
        assert main(["check", str(tmp_path / f"{name}.yaml")]) == 0
        assert ("had skipped" in capsys.readouterr().out) == (name == "short")


def test_checks_run_side_by_side_and_give_the_same_result_as_in_turn():
    meeting = threading.Barrier(2, timeout=20)
    met = threading.Event()

    class Meeting(HostedDesk):
        first = True

        def reset(self, task, seed):
            # The first reset is alone. Two later ones must then be under way at the same time.
            if not Meeting.first and not met.is_set():
                meeting.wait()
                met.set()
            Meeting.first = False
            return super().reset(task, seed)

    harness = desk(kit("block", pattern="^policy"))
    played = [play(harness, [POLICY, *WIN], Desk)]
    assert check(harness, Meeting, played=played, resets=8) == check(
        harness, HostedDesk, played=played, resets=8, instances=1
    )
    assert met.is_set()


DOOMED = code("""
    def filter_action(action, ctx):
        if ctx.memory.setdefault("doomed", ctx.random.random() < 0.3) and action.args["text"].startswith("take"):
            return Block("Glued down.")
        return action
""")


@pytest.mark.parametrize(
    ("components", "kind"),
    [
        ([stage(*SOLUTION[:4]), kit("thin_choices", share=1, keep=SOLUTION[4:])], "trivial"),
        ([kit("hint", text="; ".join(SOLUTION))], "trivial"),
        ([stage("open drawer")], "stage_failed"),
        ([kit("block", pattern="^take bowl")], "unsolved"),
        ([kit("fail_first_try", share=0.3), kit("step_budget", steps=6)], "luck"),
        pytest.param([DOOMED], "luck", marks=pytest.mark.slow),
    ],
)
def test_faults_are_still_found_under_a_cap(components, kind):
    result, resets = counted(house(*components, env="py"), NoSnapshots, resets=20)
    assert (kinds(result), resets <= 20) == ([kind], True)


def test_a_chain_is_certified_from_a_played_win():
    harness = desk(chain(kit("block", pattern="^policy"), task="T1"))
    result = check(harness, HostedDesk, played=[play(harness, [*WIN, POLICY, *WIN], Desk)], resets=20)
    assert play(harness, result.witness, Desk).won
    assert result.certificate.witness_from == "played win"


def test_snapshots_take_the_place_of_resets():
    class Hosted(House):
        runs_in = "thread"

    harness = house(kit("require_before", action="^put bowl", first="^wash"), env="py")
    (with_them, few), (without, many) = counted(harness, Hosted), counted(harness, NoSnapshots)
    assert with_them.witness == without.witness is not None
    assert few <= 3 < many


def test_a_snapshot_that_does_not_restore_is_dropped():
    class Forgetful(House):
        runs_in = "thread"

        def snapshot(self):
            return "nothing"

        def restore(self, snapshot):
            if snapshot != "nothing":  # reset() restores too
                super().restore(snapshot)

    harness = house(kit("require_before", action="^put bowl", first="^wash"), env="py")
    assert check(harness, Forgetful).witness == check(harness, NoSnapshots).witness


def test_tools_that_appear_in_mid_episode_are_not_mistaken_for_invalid_calls():
    class Growing(HostedDesk):
        def reset(self, task, seed):
            self.tools = Desk.tools
            return super().reset(task, seed)

        def step(self, action):
            if action == LOOK_UP:
                self.tools = (*Desk.tools, Tool("escalate"))
            self.refunded |= action.tool == "escalate"
            return Observation("Done.")

    harness = desk(kit("block", pattern="^policy"))
    win = [LOOK_UP, Action("escalate")]
    assert list(check(harness, Growing, played=[play(harness, [POLICY, *win], Growing)], resets=20).witness) == win


@pytest.mark.parametrize("cap", [0, 1, 4])
def test_finding_and_shortening_keep_to_their_caps(cap):
    bare, padded = house(env="py"), ["go to cooler", "look", "fly", *SOLUTION]
    played = [play(bare, padded, NoSnapshots)]
    with envs_of(NoSnapshots) as envs:
        found = find_witness(bare, envs, played=played, resets=cap)
        assert (envs.resets <= cap, found and texts(found)) == (True, SOLUTION if cap else None)
    with envs_of(NoSnapshots) as envs:
        short = shortened(bare, envs, padded, played=played, resets=cap)
        assert envs.resets <= cap
    assert play(bare, short, NoSnapshots).won
    assert cap < 4 or len(short) < len(padded)


def test_precheck_needs_no_environment():
    def faults(*components, **rest):
        return [fault.kind for fault in precheck(house(*components, env="nowhere", **rest))]

    assert faults(code("def filter_action(action, ctx:")) == faults(kit("blok")) == ["invalid"]
    tied = stage("look", length={"easy": 1, "hard": 0})
    assert (faults(tied, dial=0), faults(tied, dial=1)) == ([], ["inert"])


def test_a_stored_certificate_with_skipped_checks_opens(request):
    harness = envrig.load_harness(request.config.rootpath / "tests/formats/v2/skipped-checks.yaml")
    assert (harness.format, harness.certificate.skipped) == (2, ("trivial",))
    assert envrig.check(harness).certificate.skipped == ()


@pytest.mark.slow
def test_the_pool_counts_the_resets_of_its_workers(monkeypatch):
    counts = []
    close = EnvPool.close
    monkeypatch.setattr(EnvPool, "close", lambda envs: counts.append(envs.resets) or close(envs))
    for workers in (None, 2):
        envrig.evaluate(env="house", agent="random", limit=3, rollouts=4, workers=workers)
    assert counts[0] == counts[-1] >= 12
