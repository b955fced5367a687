# Agents submit workbooks that they never opened, so this contract refuses a submit straight after an edit.
#   envrig check examples/harnesses/spreadsheetbench-look-again.yaml --env spreadsheetbench:DIR
format: 1
env: spreadsheetbench
task: "59196"
components:
  - contract:
      code: |
        def filter_action(action, ctx):
            if action.tool == "run_python":
                ctx.memory["edits_before"] = ctx.state["edits"]
            elif ctx.state["edits"] > ctx.memory.get("edits_before", 0):
                return Block("Use run_python to read the saved workbook back, and check it before you submit.")
            return action
