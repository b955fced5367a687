"""A Pydantic AI agent that plays any envrig environment. It needs `pip install pydantic-ai-slim`.

AGENT_MODEL names the model, and the framework reads that provider's key and address from their usual variables.
"""

import os

from pydantic_ai import Agent, Tool
from pydantic_ai.messages import ModelMessage
from pydantic_ai.usage import UsageLimits

from envrig import Action, Session


async def agent(session: Session) -> None:
    def bridged(name: str, description: str, input_schema: dict) -> Tool:
        async def call(**args: object) -> str:
            return (await session.step(Action(name, args))).text

        return Tool.from_schema(call, name, description, input_schema, sequential=True)

    tools = [bridged(**schema) for schema in session.tool_schemas("anthropic") if schema["name"] != session.reply_tool]
    framework = Agent(os.environ["AGENT_MODEL"], instructions=[session.goal, *session.skills], tools=tools)
    unlimited = UsageLimits(request_limit=None)  # the environment's step budget is the limit
    history: list[ModelMessage] = []
    while not session.done:
        async with framework.iter(session.observation.text, message_history=history, usage_limits=unlimited) as run:
            async for node in run:
                if session.done:  # or the model would be paid to comment on a finished episode
                    return
                if Agent.is_call_tools_node(node):
                    answer = node.model_response
                    session.report_tokens(answer.model_name, answer.usage.input_tokens, answer.usage.output_tokens)
        if session.reply_tool is None:
            return
        history = run.result.all_messages()
        await session.reply(run.result.output)
