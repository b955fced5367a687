# A search result shows a table's row without its headings, so this contract refuses an answer until a document is read.
#   envrig check examples/harnesses/officeqa-read-first.yaml --env officeqa:examples/officeqa.csv -o docs=DIR
format: 1
env: officeqa
task: outlays-2020
components:
  - contract:
      code: |
        def filter_action(action, ctx):
            if action.tool == "answer" and not ctx.state["read"]:
                return Block("Read the table around your figure first, and check its headings and unit.")
            return action
