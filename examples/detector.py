"""A detector of your own: the agent changes a record that it has not looked up.

envrig diagnose logs.jsonl --detector py:examples/detector.py:BlindChange
"""

from collections.abc import Iterator

from envrig import Detection, Trace


class BlindChange:
    name = "blind_change"
    meaning = "changes a record that it has not looked up"

    def detect(self, trace: Trace) -> Iterator[Detection]:
        looked_up = ""
        for step in trace.worked:
            action = step.action
            if action.role == "read":
                looked_up += action.text + step.answer
            elif action.role == "write":
                ids = [str(value) for name, value in action.args.items() if name.endswith("id")]
                if any(value not in looked_up for value in ids):
                    yield Detection([step], f"calls {action.tool} on a record that it has not looked up")

    def exposure(self, trace: Trace) -> int:
        """Each change is a chance to make the mistake. Episodes with none are left out of the comparison."""
        return sum(step.action.role == "write" for step in trace.worked)
