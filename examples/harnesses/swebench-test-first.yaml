# EnvHarness's example: a submit is refused until the agent has run tests. The gold patch is the witness, and stays secret.
#   envrig check examples/harnesses/swebench-test-first.yaml --env swebench:FILE
format: 1
env: swebench
task: django__django-12304
options: {needs_submit: true}
components:
  - contract:
      code: |
        import re

        def modify_transition(action, obs, ctx):
            started = re.search(r"runtests\.py|pytest|unittest|bin/test|sympy\.test", action.args.get("command", ""))
            if started and re.search(r"Ran [1-9]\d* tests?|[1-9]\d* (passed|failed)", obs.text):
                ctx.memory["tested"] = True
            return obs

        def filter_action(action, ctx):
            if action.tool == "submit" and not ctx.memory.get("tested"):
                return Block("Run the tests before you submit.")
            return action
