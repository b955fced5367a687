format: 1
command: ${PYTHON} -S ${NOTES_SERVER} ${ENVRIG_EPISODE_DIR}
env: {PORT: 8080}
folder: start
setup: printf %s "$ENVRIG_TASK $ENVRIG_SEED" > about
keep_server: true
deterministic: true
timeout: 30
max_steps: 5
instructions: Be brief.
tools: [peek, notes.put]
roles: {peek: check}
tasks:
  - id: eggs
    goal: Add eggs to the list.
    setup: printf , >> list
    check:
      - test "$(cat list)" = milk,eggs
      - test "$(cat about)" = "eggs 0"
    reference:
      - {tool: notes.put, args: {path: /episode/list, text: eggs}}
  - id: tea
    split: test
    goal: Add tea to the list.
    check: grep -q tea list
