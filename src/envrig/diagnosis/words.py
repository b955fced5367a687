"""English words in tool names and error messages, used where an environment declares nothing."""

import re

from envrig.harness.roles import words_of as words_of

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
_TRY_AGAIN = re.compile(r"try (?:it |that )?again|\bretry", re.IGNORECASE)
_FAULTY_CALL = re.compile(r"\b(?:syntax|invalid|malformed|incorrect|correct(?:ed)?|fix(?:es)?|valid)\b", re.IGNORECASE)
"""An error message that blames the call, so that trying again means sending a different one."""
_TRANSIENT = re.compile(
    r"this time|timed? ?out|temporar|transient|\bbusy\b|rate.limit|too many requests"
    r"|service unavailable|connection (?:reset|lost)|\b(?:429|50[234])\b",
    re.IGNORECASE,
)
"""An error message that says the fault will pass."""
TOO_SOON = re.compile(r"\b(?:first|before|until|not yet|unverified|not verified)\b", re.IGNORECASE)
"""An error message that says something else has to happen first."""
BREACH = re.compile(r"\b(?:breach|violat|policy|against the rule)", re.IGNORECASE)
"""A contract's message that says a rule was broken."""
FORBIDDEN = re.compile(rf"not (?:allowed|permitted)|forbidden|prohibited|disabled|{BREACH.pattern}", re.IGNORECASE)
"""A contract's message that says the action will never work."""


def invites_retry(answer: str) -> bool:
    """Whether an error message says that the same call may work if it is sent again."""
    text = answer[:400]
    return bool(_TRANSIENT.search(text) or (_TRY_AGAIN.search(text) and not _FAULTY_CALL.search(text)))


def clip(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
