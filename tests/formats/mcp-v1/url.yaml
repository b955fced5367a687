format: 1
url: http://127.0.0.1:${NOTES_PORT}/mcp
headers: {Authorization: 'Bearer ${NOTES_TOKEN}'}
reset: rm -f "$NOTES_FOLDER"/*
tools: [peek, notes.put]
tasks:
  - id: eggs
    goal: Add eggs to the list.
    check: test "$(cat "$NOTES_FOLDER/list")" = eggs
    reference:
      - {tool: notes.put, args: {path: list, text: eggs}}
