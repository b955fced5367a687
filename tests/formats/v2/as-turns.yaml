format: 2
env: toy24
task: 1-2-3-4
components:
  - stage:
      actions:
        - tool: combine
          args:
            i: 2
            j: 3
            op: mul
      as_turns: true
