"""A designer of your own: it makes an easy task harder with a flaky tool, and a hard one easier with a hint.

envrig rig --designer py:examples/designer.py:FlakyOrHint --limit 4
"""

from envrig import Brief, Component, ContractSpec, Draft


class FlakyOrHint:
    async def write(self, brief: Brief) -> Draft | None:
        """The rigger turns the dial between `easy` and `hard`, and alone decides whether a draft is accepted."""
        if brief.refusals:  # each says why a draft was refused; this designer has no second idea
            return None
        if brief.aim == "harder":
            flaky = ContractSpec(kit="fail_first_try", params={"share": {"easy": 0, "hard": 1}})
            return Draft((Component(contract=flaky),), weakness="no_retry")
        if not brief.findings:
            return None
        worst = brief.findings[0]
        params = {"text": f"Take care. Earlier: {worst.summary}"[:400], "share": {"easy": 1, "hard": 0}}
        return Draft((Component(contract=ContractSpec(kit="hint", params=params)),), weakness=worst.weakness)
