"""Reads the logs that users already have into episodes.

Files may be compressed with gzip, xz, bzip2 or zstd. Plain conversations may be one a line (an object with a list of
messages, or the list alone), inside a JSON array or object, or one message a line. Those are grouped by
`conversation_id`, `session_id`, `episode_id` or `thread_id`, or else split at system messages. `"stop": "max_steps"` or
an `error` text gives the ending.

Without tool calls, an action is `Action: ...`, `<action>...</action>`, `> ...`, a bash code block, or one short line
that starts in lower case. Other text is a reply.

After the usual fields, the outcome is looked for in `is_correct`, `correct`, `is_success`, `is_resolved`, `solved` and
`outcome`, also under `metadata` or `info`. Langfuse's scores and OpenTelemetry's evaluations are under `scores.NAME`. A
Harbor trial that raised is an error, unless the agent ran out of time, context or tokens, or refused.

Not read: a user's message that follows a tool's result, messages logged as printed Python objects, the outcomes of
Harbor's multi-step trials, and Inspect's `target`, which a model may grade by meaning.
"""

from envrig.interop.logs.log import Log, read_logs

__all__ = ["Log", "read_logs"]
