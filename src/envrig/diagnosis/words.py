"""English words in tool names and error messages, used where an environment declares nothing."""

import re

CHECKING = {"assert", "audit", "authenticate", "check", "confirm", "diff", "lint", "preview", "pytest", "review"}
CHECKING |= {"mypy", "test", "tests", "tox", "unittest", "validate", "verify"}
READING = {"calculate", "cat", "compute", "count", "describe", "display", "estimate", "examine", "fetch", "find"}
READING |= {"get", "grep", "head", "inspect", "list", "look", "lookup", "ls", "pwd", "read", "retrieve", "search"}
READING |= {"show", "tail", "view", "wc"}
WRITING = {"add", "apply", "approve", "book", "cancel", "change", "create", "delete", "downgrade", "edit", "exchange"}
WRITING |= {"insert", "issue", "modify", "move", "pay", "place", "post", "process", "refund", "remove", "rename"}
WRITING |= {"reset", "return", "save", "schedule", "send", "set", "update", "upgrade", "write"}
SPEAKING = {"ask", "chat", "escalate", "handoff", "human", "reply", "respond", "say", "speak", "talk", "tell", "think"}
FINISHING = {"close", "complete", "done", "end", "final", "finish", "resolve", "stop", "submit"}

ERROR = re.compile(
    r"""\W{0,3}(?:
        (?:\w*error|\w*exception|fatal|failed|failure)\s*(?:[:(\[!.-]|\d{3}|$) | failed\ to | error\ (?:while|in|\w+ing)
        | traceback\ \( | invalid\b | unknown\ (?:tool|command|action|function) | (?:permission|access)\ denied
        | (?:you\ )?(?:cannot|can't|could\ not|couldn't) | unable\ to | an\ error\ occurred | no\ such\ | not\ found
        | (?:request\ )?timed\ out | (?:http\ )?[45]\d\d\ (?:bad|unauth|forbid|not\ |too\ |internal|service|gateway)
        | .{0,60}?(?:"error"\s*:\s*(?:"[^"]|\{\s*"|true) | "(?:ok|success)"\s*:\s*false | "status"\s*:\s*"error")
    )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
TRANSIENT = re.compile(
    r"try (?:it |that )?again|this time|\bretry|timed? ?out|temporar|transient|\bbusy\b|rate.limit|too many requests"
    r"|service unavailable|connection (?:reset|lost)|\b(?:429|50[234])\b",
    re.IGNORECASE,
)
"""An error message that says a retry may work."""
TOO_SOON = re.compile(r"\b(?:first|before|until|not yet|unverified|not verified)\b", re.IGNORECASE)
"""An error message that says something else has to happen first."""
BREACH = re.compile(r"\b(?:breach|violat|policy|against the rule)", re.IGNORECASE)
"""A contract's message that says a rule was broken."""
FORBIDDEN = re.compile(rf"not (?:allowed|permitted)|forbidden|prohibited|disabled|{BREACH.pattern}", re.IGNORECASE)
"""A contract's message that says the action will never work."""

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")


def words_of(text: str) -> list[str]:
    """Lower-case words, with snake_case and camelCase taken apart."""
    return [word.lower() for word in _WORD.findall(text)]


def clip(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
