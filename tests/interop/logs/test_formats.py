"""Each reader, on a small log written here in its format."""

import json

import pytest
from logged import call, endings, only, read, say, steps, write

from envrig import Action, InputError
from envrig.interop.logs import read_logs

RENEW = 'renew(loan="L1")'
SCHEMA = {"type": "object", "properties": {"loan": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "renew", "description": "Renew a loan.", "parameters": SCHEMA}}]


def tau_bench(traj, policy="# Library policy", ended=True):
    task = {"actions": [{"name": "renew", "kwargs": {"loan": "L1"}}], "outputs": ["14"], "instruction": "Be brief."}
    info = {"task": task, "reward_info": {"reward": 0} if ended else None}
    return {"task_id": 0, "reward": 0.0, "info": info, "traj": [say("system", policy), say("user", "Hi."), *traj]}


def test_tau_bench(tmp_path):
    talk = [say("assistant", "which loan?"), say("user", "L1."), call("a", "renew", loan="L1")]
    played = tau_bench([*talk, say("tool", "Error: overdue", tool_call_id="a")])
    crashed = {"task_id": 1, "reward": 0.0, "info": {"error": "HTTP 503", "traceback": "..."}, "traj": []}
    log = read(tmp_path, [played, tau_bench(talk[:2], ended=False), crashed])
    assert endings(log) == [("0", "done", False), ("0", "max_steps", False), ("1", "error", None)]
    assert steps(log.episodes["log.jsonl:1:1"]) == [
        'reply(text="which loan?") -> L1.',
        f"REFUSED {RENEW} -> Error: overdue",
    ]
    assert (log.references, log.answers) == ({"0": [Action("renew", {"loan": "L1"})]}, {"0": ["14"]})


def test_tau_benchs_react_agent(tmp_path):
    def act(name, **arguments):
        return say("assistant", f"Thought:\nNext.\nAction:\n{json.dumps({'name': name, 'arguments': arguments})}")

    traj = [act("renew", loan="L1"), say("user", "API output: ok"), act("respond", content="Done."), say("user", "Ta.")]
    assert steps(only(read(tmp_path, [tau_bench(traj)]))) == [f"{RENEW} -> ok", 'reply(text="Done.") -> Ta.']


def test_tasks_of_two_domains_are_kept_apart(tmp_path):
    for domain in ("Library", "Garage"):
        write(tmp_path / f"{domain}.json", [tau_bench([], f"# {domain} policy")])
    log = read_logs(tmp_path)
    assert [row[0] for row in endings(log)] == list(log.references) == ["garage/0", "library/0"]


GOLD = [{"name": "renew", "arguments": {"loan": "L1"}}, {"name": "reboot", "arguments": {}, "requestor": "user"}]


def tau2(ending, **graded):
    calls = [{"id": key, "name": "renew", "arguments": {"loan": loan}} for key, loan in (("a", "L0"), ("b", "L1"))]
    messages = [
        say("assistant", "Hi! How can I help you today?"),
        say("user", "Renew L1."),
        say("assistant", None, tool_calls=calls),
        say("tool", "Cannot be renewed again after this.", id="b", error=False),
        say("tool", "Loan L0 is closed", id="a", error=True),
        say("assistant", "Restart the app."),
        say("user", None, tool_calls=[{"id": "c", "name": "reboot", "requestor": "user"}]),
        say("tool", "Rebooted.", id="c", requestor="user"),
        say("user", "It works."),
    ]
    return {
        "task_id": "3",
        "termination_reason": ending,
        "reward_info": {"reward": 1.0, **graded},
        "messages": messages,
    }


def test_tau2(tmp_path):
    tasks = [
        {"id": "3", "evaluation_criteria": {"actions": GOLD, "communicate_info": ["14"]}},
        {"id": "4", "evaluation_criteria": {"actions": [], "communicate_info": ["2"], "reward_basis": ["DB"]}},
    ]
    runs = [tau2("user_stop"), tau2("max_steps", reward=0), tau2("infrastructure_error", reward=0)]
    log = read(tmp_path, {"info": {}, "tasks": tasks, "simulations": runs})
    assert endings(log) == [("3", "done", True), ("3", "max_steps", False), ("3", "error", None)]
    first = log.episodes["log.jsonl:1:simulations/1"]
    assert [first.goal, *steps(first)] == [
        "Renew L1.",
        'REFUSED renew(loan="L0") -> Loan L0 is closed',
        f"{RENEW} -> Cannot be renewed again after this.",
        'reply(text="Restart the app.") -> It works.',
    ]
    assert (log.references, log.answers) == ({"3": [Action("renew", {"loan": "L1"})], "4": []}, {"3": ["14"]})


def test_a_tau2_simulation_in_a_file_of_its_own(tmp_path):
    checks = {"action_checks": [{"action": GOLD[0]}], "communicate_checks": [{"info": "14"}]}
    log = read(tmp_path, tau2("user_stop", **checks), name="simulations/a.json")
    assert (log.references, log.answers) == ({"3": [Action("renew", {"loan": "L1"})]}, {"3": ["14"]})


def test_inspect(tmp_path):
    messages = [
        say("user", "An example.", source="input"),
        say("assistant", "Its answer.", source="input"),
        say("user", "attachment://f00", source="input"),
        say("assistant", "", tool_calls=[{"id": "a", "function": "renew", "arguments": {"loan": "L1"}}]),
        say("tool", "", tool_call_id="a", error={"type": "permission", "message": "Members only."}),
        say("assistant", [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "no"}]),
    ]
    sample = {"id": 5, "messages": messages, "attachments": {"f00": "Renew L1."}, "events": [{"tools": TOOLS}]}
    samples = [
        sample | {"epoch": 1, "scores": {"match": {"value": "C"}, "judge": {"value": "I"}}},
        sample | {"epoch": 2, "scores": {"match": {"value": "P"}, "judge": {"value": "C"}}, "limit": {"type": "token"}},
        sample | {"epoch": 3, "error": {"message": "HTTP 503"}},
    ]
    log = read(tmp_path, {"eval": {"task": "loans"}, "samples": samples})
    assert endings(log) == [("5", "agent_stopped", True), ("5", "max_steps", False), ("5", "error", None)]
    first = log.episodes["log.jsonl:1:samples/5_epoch_1"]
    assert [first.goal, *steps(first)] == ["Renew L1.", f"REFUSED {RENEW} -> Members only.", 'reply(text="no") ->']
    assert [(tool.name, tool.parameters) for tool in log.tools] == [("renew", SCHEMA)]
    assert any("scorer match, the first of match, judge" in warning for warning in log.warnings)
    assert [row[2] for row in endings(read_logs(tmp_path, "scores.judge.value"))] == [False, True, None]


@pytest.mark.parametrize(
    ("status", "stop"),
    [("submitted", "agent_stopped"), ("submitted (exit_cost)", "max_steps"), ("exit_api", "error")],
)
def test_swe_agent(tmp_path, status, stop):
    history = [say("system", "Code."), say("user", "A demonstration.", is_demo=True), say("user", "Fix it.")]
    rejected = "Your proposed edit has introduced new syntax error(s)."
    pairs = [("open a.py\n", "1: x"), ("edit 1:1\ny", rejected), ("exit_cost", "Exit due to cost limit")]
    trajectory = [{"action": action, "observation": answer} for action, answer in pairs]
    log = read(
        tmp_path, {"history": history, "trajectory": trajectory, "info": {"exit_status": status}}, name="a-1.traj"
    )
    assert endings(log) == [("a-1", stop, None)]
    assert [only(log).goal, *steps(only(log))] == ["Fix it.", "open a.py -> 1: x", f"REFUSED edit 1:1\ny -> {rejected}"]


def test_mini_swe_agent_with_commands_in_text(tmp_path):
    def ran(command, code, output):
        result = f"<returncode>{code}</returncode>\n<output>\n{output}\n</output>"
        return [say("assistant", f"Next.\n```mswea_bash_command\n{command}\n```"), say("user", result)]

    commands = [("cat b", 1, "cat: b: missing"), ("cat log", 0, "Error: old"), ("grep x a", 1, ""), ("pytest", 1, "F")]
    messages = [message for command in commands for message in ran(*command)]
    talk = [say("assistant", "I am done."), say("user", "Give one command.")]
    assert steps(only(read(tmp_path, [say("system", "Code."), say("user", "Fix it."), *messages, *talk]))) == [
        'REFUSED bash(command="cat b") -> cat: b: missing',
        'bash(command="cat log") -> Error: old',
        'bash(command="grep x a") ->',
        'bash(command="pytest") -> F',
        "FORMAT None -> Give one command.",
    ]


@pytest.mark.parametrize(
    ("status", "stop"), [("Submitted", "agent_stopped"), ("LimitsExceeded", "max_steps"), ("RateLimitError", "error")]
)
def test_mini_swe_agent_with_tool_calls(tmp_path, status, stop):
    messages = [
        say("user", "Fix it."),
        call("a", "bash", command="make"),
        say("tool", '{"returncode": 2, "output": "No rule."}', tool_call_id="a"),
        say("user", "Call a tool.", extra={"interrupt_type": "FormatError"}),
        call("b", "bash", command="echo done"),
        say("exit", "a patch", extra={"exit_status": status}),
    ]
    log = read(tmp_path, {"trajectory_format": "mini-swe-agent-1.1", "instance_id": "a-1", "messages": messages})
    assert (endings(log), log.skipped) == ([("a-1", stop, None)], {})
    assert steps(only(log))[:2] == ['REFUSED bash(command="make") -> No rule.', "FORMAT None -> Call a tool."]
    assert only(log).steps[2].shown.text == ("a patch" if status == "Submitted" else "")


MADE = {"tool_call_id": "a", "model_response": {"choices": [{"message": call("a", "execute_bash", command="make")}]}}
EVENTS = [
    {"id": 0, "source": "agent", "action": "system", "args": {"tools": TOOLS}},
    {"id": 1, "source": "user", "action": "message", "args": {"content": "Fix it."}},
    {"id": 2, "source": "user", "action": "recall"},
    {"id": 3, "source": "agent", "action": "run", "args": {"command": "make"}, "tool_call_metadata": MADE},
    {"id": 4, "source": "agent", "observation": "run", "cause": 3, "content": "No rule.", "extras": {"exit_code": 2}},
    {"id": 5, "source": "agent", "action": "message", "args": {"content": "Shall I go on?"}},
    {"id": 6, "source": "user", "action": "message", "args": {"content": "Yes."}},
]
SDK_CALL = {"id": "a", "name": "execute_bash", "arguments": '{"command": "make"}'}
SDK_RESULT = {"content": [{"type": "text", "text": "No rule."}], "exit_code": 2}
SDK_EVENTS = [
    {"id": "0", "source": "agent", "kind": "SystemPromptEvent", "tools": TOOLS},
    {"id": "1", "source": "user", "kind": "MessageEvent", "llm_message": say("user", "Fix it.")},
    {"id": "2", "source": "agent", "kind": "ActionEvent", "tool_call_id": "a", "tool_call": SDK_CALL},
    {"id": "3", "source": "environment", "kind": "ObservationEvent", "tool_call_id": "a", "observation": SDK_RESULT},
    {"id": "4", "source": "agent", "kind": "MessageEvent", "llm_message": say("assistant", "Shall I go on?")},
    {"id": "5", "source": "user", "kind": "MessageEvent", "llm_message": say("user", "Yes.")},
]


@pytest.mark.parametrize("events", [EVENTS, SDK_EVENTS], ids=["classic", "sdk"])
def test_openhands(tmp_path, events):
    row = {"instance_id": "a-1", "test_result": {}, "history": events}
    limit = {"error": "RuntimeError: Agent reached maximum iteration", "report": {"resolved": False}}
    log = read(tmp_path, row | {"report": {"resolved": True}}, row | limit, row | {"history": None, "error": "No disk"})
    assert endings(log) == [("a-1", "agent_stopped", True), ("a-1", "max_steps", False), ("a-1", "error", None)]
    assert (log.skipped, [tool.name for tool in log.tools]) == ({}, ["renew"])
    for episode in (log.episodes["log.jsonl:1"], only(read(tmp_path, events))):
        assert [episode.goal, *steps(episode)] == [
            "Fix it.",
            'REFUSED execute_bash(command="make") -> No rule.',
            'reply(text="Shall I go on?") -> Yes.',
        ]


def test_verifiers_rollouts(tmp_path):
    calls = [json.dumps({"id": "a", "name": "renew", "arguments": '{"loan": "L1"}'})]
    completion = [say("assistant", "", tool_calls=calls), say("tool", "Renewed.", tool_call_id="a")]
    row = {"task": "default", "prompt": [say("user", "Renew L1.")], "completion": completion, "tool_defs": TOOLS}
    log = read(
        tmp_path,
        row | {"example_id": 0, "reward": 1.0, "trajectory": [{"prompt": [], "completion": completion}]},
        row | {"example_id": 1, "reward": 0.0, "stop_condition": "max_turns_reached"},
        row | {"example_id": 1, "reward": 0.0, "completion": None, "error": {"error": "ModelError"}},
    )
    assert endings(log) == [("0", "agent_stopped", True), ("1", "max_steps", False), ("1", "error", None)]
    first = log.episodes["log.jsonl:1"]
    assert [first.goal, *steps(first), log.tools[0].name] == ["Renew L1.", f"{RENEW} -> Renewed.", "renew"]


def test_verifiers_traces(tmp_path):
    messages = [say("user", "Renew L1."), call("a", "renew", loan="L1"), say("tool", "Renewed.", tool_call_id="a")]
    nodes = [{"message": message, "sampled": message["role"] == "assistant"} for message in messages]
    rewards = {"renewed": {"score": 1, "weight": 0.75}, "polite": {"score": 1, "weight": 0.25}}
    trace = {"task": {"type": "Loan", "data": {"idx": 4}}, "nodes": nodes, "rewards": rewards, "ok": True}
    log = read(tmp_path, {"id": "e", "traces": [trace]})
    assert (endings(log), steps(only(log))) == ([("4", "agent_stopped", True)], [f"{RENEW} -> Renewed."])
    with pytest.raises(InputError, match=r'log\.jsonl:1: "rewards" is'):
        read(tmp_path, trace | {"rewards": {"renewed": {}}})


ITEMS = [
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "a", "name": "renew", "arguments": '{"loan": "L0"}'},
    {"type": "function_call", "call_id": "b", "name": "renew", "arguments": '{"loan": "L1"}'},
    {"type": "function_call_output", "call_id": "a", "output": "Error: closed."},
    {"type": "function_call_output", "call_id": "b", "output": "Renewed."},
    {"type": "mcp_call", "id": "c", "name": "mail", "arguments": "{}", "error": "No address."},
    {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "I will not."}]},
]


def test_responses_items_in_every_layout(tmp_path):
    asked = say("user", [{"type": "input_text", "text": "Renew L1."}])
    layouts = [
        [{"responses_create_params": {"input": [asked]}, "response": {"output": ITEMS}}],
        [{"responses_create_params": {"input": []}, "response": {"output": [[asked], [asked, *ITEMS]]}}],
        [{"request": {"input": [asked, *ITEMS[:5]]}, "response": {"output": ITEMS[5:]}}],
        [{"input": "Renew L1.", "output": ITEMS}],
        [[asked, *ITEMS]],
        [asked, *ITEMS],
    ]
    for lines in layouts:
        log = read(tmp_path, *lines)
        assert [log.skipped, only(log).goal, *steps(only(log))] == [
            {},
            "Renew L1.",
            'REFUSED renew(loan="L0") -> Error: closed.',
            f"{RENEW} -> Renewed.",
            "REFUSED mail() -> No address.",
            'reply(text="I will not.") ->',
        ]


def parts(role, **part):
    return {"role": role, "parts": [part]}


def span(trace, start, operation, status=0, parent="root", **attributes):
    given = {"operation.name": operation, **{key.replace("_", "."): value for key, value in attributes.items()}}
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
    pairs = [{"key": f"gen_ai.{key}", "value": {"stringValue": text}} for key, text in texts.items()]
    ids = {"traceId": trace, "spanId": f"s{start}", "parentSpanId": parent}
    return {"name": operation, **ids, "startTimeUnixNano": str(start), "attributes": pairs, "status": {"code": status}}


def test_opentelemetry(tmp_path):
    talk = [
        parts("user", type="text", content="Renew L1."),
        parts("assistant", type="tool_call", id="a", name="renew", arguments={"loan": "L1"}),
        parts("tool", type="tool_call_response", id="a", response="Overdue."),
        parts("assistant", type="text", content="It is overdue."),
        parts("user", type="text", content="Pity."),
        parts("assistant", type="text", content="Sorry."),
    ]

    def chat(trace, start, turn, **more):
        return span(trace, start, "chat", input_messages=talk[:turn], output_messages=talk[turn : turn + 1], **more)

    spans = [
        chat("t2", 13, 5, conversation_id="c"),
        span("t1", 9, "execute_tool", status=2, tool_name="renew", tool_call_id="a"),
        chat("t1", 10, 5, parent="s9"),
        chat("t1", 8, 1, conversation_id="c", tool_definitions=TOOLS),
        chat("t1", 11, 3),
        span("t1", 12, "dream"),
        span("t2", 14, "", evaluation_name="goal_met", evaluation_score_label="pass"),
    ]
    batches = [{"resourceSpans": [{"scopeSpans": [{"spans": some}]}]} for some in (spans[:3], spans[3:])]
    for lines in (batches, spans):
        log = read(tmp_path, *lines, outcome="scores.goal_met")
        assert [only(log).won, log.tools[0].name, only(log).goal, *steps(only(log))] == [
            True,
            "renew",
            "Renew L1.",
            f"REFUSED {RENEW} -> Overdue.",
            'reply(text="It is overdue.") -> Pity.',
            'reply(text="Sorry.") ->',
        ]
        assert log.skipped == {"span of the operation 'dream'": 1, "model call inside a tool": 1}


def test_langfuse(tmp_path):
    def observation(second, kind, name, given, output, **more):
        when = f"2025-01-01T00:00:0{second}Z"
        return {"traceId": "t", "type": kind, "startTime": when, "name": name, "input": given, "output": output, **more}

    asked = {"role": "user", "parts": [{"text": "Renew L1."}]}
    called = {"role": "model", "parts": [{"function_call": {"name": "renew", "args": {"loan": "L1"}}}]}
    observations = [
        observation(3, "GENERATION", "model", None, {"choices": [{"message": say("assistant", "No luck.")}]}),
        observation(2, "TOOL", "running tool: renew", '{"loan": "L1"}', None, level="ERROR", statusMessage="Overdue."),
        observation(1, "GENERATION", "model", {"contents": [asked]}, {"candidates": [{"content": called}]}),
    ]
    scores = [{"name": "toxicity", "value": 1}, {"name": "success", "value": 0, "stringValue": "False"}]
    trace = {"scores": scores, "metadata": '{"task_id": "t1"}'}
    for lines in (observations, [{"trace": trace, "observations": observations}]):
        episode = only(log := read(tmp_path, *lines))
        assert [episode.goal, *steps(episode)] == [
            "Renew L1.",
            f"REFUSED {RENEW} -> Overdue.",
            'reply(text="No luck.") ->',
        ]
    assert endings(log) == [("t1", "agent_stopped", False)]
