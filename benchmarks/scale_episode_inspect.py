"""The side of scale_episode.py that runs in inspect-ai: the same task and calls, no harness, its own log."""

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, execute_tools, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import ToolDef
from scale_common import AT_ONCE, STAGED, TASK, serve_meter

from envrig.core.types import as_action
from envrig.envs.house import House


@solver
def play_house():
    async def solve(state, _):
        house = House()
        seen = opening = house.reset(TASK, 0)
        for command in STAGED:
            seen = house.step(as_action(command))

        async def do(text: str) -> str:
            nonlocal seen
            seen = house.step(as_action(text))
            return "\n".join([seen.text, *seen.choices])

        tools = [ToolDef(do, "do", "Give one command.", {"text": "The command."})]
        state.messages = [ChatMessageUser(content="\n".join([opening.goal, opening.text, seen.text, *seen.choices]))]
        while not seen.done:
            state.output = await get_model().generate(state.messages, tools)
            state.messages.append(state.output.message)
            state.messages += (await execute_tools(state.messages, tools)).messages
        state.metadata["won"] = house.evaluate().success
        return state

    return solve


@scorer(metrics=[mean()])
def won():
    async def score(state, _):
        return Score(value=int(state.metadata["won"]))

    return score


def play(url, episodes, folder):
    task = Task(dataset=[Sample(input=TASK) for _ in range(episodes)], solver=play_house(), scorer=won())
    model = {"model": "openai-api/local/m", "model_base_url": url, "model_args": {"api_key": "-"}}
    (log,) = eval(task, **model, max_connections=AT_ONCE, log_dir=folder, display="none", log_realtime=False)
    assert log.status == "success", log.error
    return round(log.results.scores[0].metrics["mean"].value * log.results.completed_samples)


if __name__ == "__main__":
    serve_meter(play)
