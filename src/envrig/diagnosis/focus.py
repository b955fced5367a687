"""From a user's words to the names of weaknesses."""

import re

from envrig.diagnosis.finding import WEAKNESSES

_NOT = r"(?:without|never|not|n't|no|skip\w*|forget\w*|omit\w*|fail\w* to|before)\b"
_CHECK = r"(?:test|check|verif|validat|confirm|review|proofread)"
_FINISH = r"\b(?:submit|finish|done|complet|declar|claim|hand\w* in|answer|commit|success|clos)"

_CUES: dict[str, dict[str, int]] = {
    "loops": {
        r"\bloop|\brepeat|\bcircles?\b|\bcycl|over and over|again and again|back and forth|\bsame \w+": 3,
        r"stuck": 2,
    },
    "refused_actions": {
        r"\binvalid|\billegal|malformed|hallucinat": 3,
        r"\b(?:makes?|made) up|\binvents?\b|n't exist|not exist|non-?existent": 3,
        r"\brefused|\brejected|\b(?:wrong|bad) (?:argument|param|syntax|format|tool|command)": 3,
    },
    "no_retry": {
        r"\bre-?tr(?:y|ie)|tr(?:y|ies|ying) (?:\w+ )?again|flaky|transient": 3,
        r"\b(?:after|on|at|when|ignores?)\b.*\b(?:error|fail|time ?out|times out|block)": 3,
    },
    "wandering": {r"wander|aimless|detour|\blost\b|inefficien|wast\w+": 3, r"search|explor|too many steps|\bfind": 2},
    "skipped_prerequisite": {
        r"prerequisite|precondition|out of order|wrong order": 4,
        rf"{_NOT}.*\b(?:first|identity|policy|permission|authenticat)": 2,
        r"\bskip|\bwithout\b|\bbefore\b|\bomit": 2,
        rf"{_NOT}.*{_CHECK}|\bforget": 1,
    },
    "unchecked_finish": {
        rf"{_FINISH}.*{_NOT}.*{_CHECK}|{_NOT}.*{_CHECK}.*{_FINISH}|unchecked|untested|unverified": 4,
        rf"{_NOT}.*(?:\btests?\b|{_CHECK}\w* (?:its|the|his|her) (?:own )?(?:work|result|answer|output))": 3,
        rf"{_NOT}.*{_CHECK}": 1,
    },
    "stops_early": {
        r"\b(?:second|other|last|remaining|follow.up|another) (?:request|task|question|part|item|object|half)": 4,
        r"\bearly\b|too soon|prematur|half.?(?:way|done)|\bpartial|incomplete|unfinished": 3,
        r"only (?:\w+ ){0,2}(?:first|one|part)": 3,
        r"\bdrops?\b|\bgives? up|\bquits?\b|\bstops?\b": 2,
    },
    "out_of_steps": {
        r"out of (?:steps|time|turns|context|budget)|(?:step|turn|context) (?:limit|budget)|too (?:slow|long)": 4
    },
    "parting_point": {
        r"\bwrong (?!argument|param|syntax|format|tool|command|order\b)|diverg|goes wrong|confus|mix\w* up": 3
    },
}


def focus_on(text: str) -> list[str]:
    """The weaknesses that words such as "submits without running tests" point to, best first; maybe none."""
    plain = " ".join(text[:500].lower().replace("_", " ").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    scores = {
        name: 10 * (name.replace("_", " ") in plain) + sum(w for cue, w in _CUES[name].items() if re.search(cue, plain))
        for name in WEAKNESSES
    }
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])
