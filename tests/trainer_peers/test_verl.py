"""The agent loop in verl's own workers, with the manual's settings, a real tokenizer and a real curriculum server.

Generation is scripted, and a dict takes the place of the V1 trainer's transfer queue. See .ci/verl.
"""

import asyncio
import json
import re
from pathlib import Path
from uuid import uuid4

import pytest

pytest.importorskip("verl.protocol", reason="needs the verl extra; .ci/verl runs these tests")

import numpy as np
import verl
from corridor import DOORS, Corridor, right_door
from docs_examples import blocks
from hydra import compose, initialize_config_dir
from served import CORRIDOR, command, curriculum_counts
from verl.experimental.agent_loop import AgentLoopWorker
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput

from envrig import InputError
from envrig.verl import write_datasets

pytestmark = pytest.mark.slow
PAGE, END = "docs/guides/trainers.md", "<|im_end|>"
WITH_TOOLS = (
    "{% for tool in tools or () %}{{ tool | tojson }}{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or () %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>{{ '\n' }}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}"
)
"""SmolLM2's own template has no tools."""


class Server:
    """Answers with a function of the prompt's text. None stands for an aborted request."""

    def __init__(self, script):
        self.script, self.prompts, self.request_ids = script, [], set()

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        self.prompts.append(prompt := self.tokenizer.decode(prompt_ids))
        self.request_ids.add(request_id)
        if (reply := self.script(prompt)) is None:
            return TokenOutput(token_ids=[], stop_reason="aborted")
        ids = self.tokenizer.encode(reply + END)[: sampling_params["max_tokens"]]
        versions = dict.fromkeys(("min_global_steps", "max_global_steps"), len(self.prompts))
        return TokenOutput(token_ids=ids, log_probs=[-0.5] * len(ids), stop_reason="completed", extra_fields=versions)


def door(prompt, wrong=False):
    room = int(re.findall(r"Room (\d)", prompt)[-1])
    return f"open {DOORS[(right_door(room) + wrong) % len(DOORS)]} {room}"


def winning(prompt):
    return f"<action>{door(prompt)}</action>"


@pytest.fixture(scope="module")
def model():
    from huggingface_hub import snapshot_download

    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*config.json", "tokenizer.json"])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    flags = ["--env", CORRIDOR, "--task", "3-a", "--designer", f"py:{Path(__file__).with_name('staging.py')}:Staging"]
    with command("serve", "--curriculum", *flags, "--out", tmp_path_factory.mktemp("run")) as url:
        yield url


@pytest.fixture
def worker_for(model, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_datasets("data", env=Corridor, split="train", limit=2, groups=2)

    def make(script, *overrides, kind=AgentLoopWorker, action_format="text"):
        loops = blocks(PAGE, "yaml")[0].replace('"http://127.0.0.1:8000"', f'"{url}", env: "{CORRIDOR}"')
        Path("envrig.yaml").write_text(loops.replace("format: text", f"format: {action_format}"))
        rollout = ["name=vllm", "n=2", "calculate_log_probs=true"]
        ours = [f"actor_rollout_ref.model.path={model}", *(f"actor_rollout_ref.rollout.{one}" for one in rollout)]
        with initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
            config = compose("ppo_trainer", [*blocks(PAGE, "text")[0].split(), *ours, *overrides])
        worker = kind(config, Server(script))
        worker.llm_client.tokenizer = worker.tokenizer
        return worker

    return make


def rows(worker, files="train_files"):
    data = worker.config.data
    return RLHFDataset(data[files], worker.tokenizer, data)


def group(worker, files="train_files"):
    """One group of two episodes, as the trainer with use_v1=false asks for it."""
    batch = verl.DataProto.from_single_dict(collate_fn([rows(worker, files)[0]] * 2))
    batch.non_tensor_batch["uid"] = np.array([str(uuid4())] * 2, dtype=object)
    return asyncio.run(worker.generate_sequences(batch))


def texts(worker, output):
    """The first episode's prompt, its whole response, and the part of that which is in the loss."""
    row, width = output.batch[0], output.batch["prompts"].shape[1]
    real = row["attention_mask"].bool()
    parts = row["prompts"][real[:width]], row["responses"][real[width:]], row["responses"][row["response_mask"].bool()]
    return [worker.tokenizer.decode(part) for part in parts]


def rewards(output):
    return output.batch["rm_scores"].sum(dim=1).tolist()


def test_a_held_out_task_is_played_bare_with_the_templates_own_tokens_and_is_not_reported(worker_for, url):
    before = curriculum_counts(url)
    output = group(worker := worker_for(winning), "val_files")
    prompt, response, in_loss = texts(worker, output)
    turns = re.findall(r"<\|im_start\|>(\w+)\n(.*?)<\|im_end\|>", prompt + response, re.DOTALL)
    messages = [{"role": role, "content": content} for role, content in turns]
    assert prompt + response == worker.tokenizer.apply_chat_template(messages, tokenize=False).rstrip()
    assert in_loss == "".join(winning(f"Room {room}") + END for room in range(8))
    assert output.batch["rollout_log_probs"].equal(-0.5 * output.batch["response_mask"])
    assert (rewards(output), len(worker.llm_client.request_ids)) == ([1, 1], 2)
    assert curriculum_counts(url) == before


def test_a_lost_group_brings_a_stage_whose_turns_are_in_the_prompt_and_out_of_the_loss(worker_for):
    worker = worker_for(lambda prompt: f"<action>{door(prompt, wrong=prompt.count('Room') == 1)}</action>")
    outputs = [group(worker)]
    while rewards(outputs[-1]) == [0, 0] and len(outputs) < 20:  # the draft is written in the background
        outputs.append(group(worker))
    assert (rewards(outputs[0]), rewards(outputs[-1])) == ([0, 0], [1, 1])
    prompt, _, in_loss = texts(worker, outputs[-1])
    assert f"assistant\n{winning('Room 0')}{END}" in prompt
    assert in_loss == winning("Room 1") + END + winning("Room 2") + END


def test_tool_calls_are_read_by_verls_parser(worker_for):
    def calling(prompt):
        return f"<tool_call>{json.dumps({'name': 'do', 'arguments': {'text': door(prompt)}})}</tool_call>"

    worker = worker_for(calling, action_format="tools")
    worker.tokenizer.chat_template = WITH_TOOLS
    prompt, response, _ = texts(worker, output := group(worker, "val_files"))
    assert rewards(output) == [1, 1]
    assert '"name": "do"' in prompt
    assert f"</tool_call>{END}\n<|im_start|>tool\nRoom 1." in response


def test_the_limits_on_tokens_are_kept(worker_for):
    output = group(worker_for(winning, "data.max_response_length=100"), "val_files")
    assert (rewards(output), output.batch["responses"].shape[1]) == ([0, 0], 100)
    with pytest.raises(InputError, match=r"data\.max_prompt_length is 50"):
        group(worker_for(winning, "data.max_prompt_length=50"))


def test_an_aborted_episode_is_masked(worker_for):
    output = group(worker_for(lambda _: None))
    assert not output.batch["response_mask"].any()
    assert output.non_tensor_batch["masked"].tolist() == [1, 1]


def test_the_v1_worker_reports_a_group_and_leaves_out_its_aborted_episode(worker_for, url, monkeypatch):
    from verl.trainer.ppo.v1 import agent_loop_tq

    queue = {}

    async def put(key, partition_id, tag):
        queue["status"] = tag["status"]

    async def put_batch(keys, fields, tags, partition_id):
        queue[keys[0]] = fields, tags[0]

    for name, stand_in in {"init": lambda: None, "async_kv_put": put, "async_kv_batch_put": put_batch}.items():
        monkeypatch.setattr(agent_loop_tq.tq, name, stand_in)
    kind = agent_loop_tq.AgentLoopWorkerTQ.__ray_actor_class__
    monkeypatch.setattr(agent_loop_tq, "AgentLoopWorkerTQ", kind)
    worker = worker_for(lambda prompt: winning(prompt) if len(worker.llm_client.prompts) > 1 else None, kind=kind)
    before, row = curriculum_counts(url)["groups_complete"], {**rows(worker)[0], "uid": "u", "global_steps": 1}
    trajectory = {"step": 1, "sample_index": 0, "rollout_n": 0, "validate": False}
    asyncio.run(worker._run_prompt(row, {"logprobs": True}, trajectory))
    assert queue.pop("status") == "failure"
    ((fields, tag),) = queue.values()
    assert fields["rm_scores"][0].sum() == 1
    assert (tag["min_global_steps"], tag["max_global_steps"]) == (2, len(worker.llm_client.prompts))
    assert curriculum_counts(url)["groups_complete"] == before + 1
