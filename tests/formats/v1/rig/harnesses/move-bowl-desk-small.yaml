format: 1
env: house
task: move-bowl-desk-small
dial: 0.0
components:
  - stage:
      actions:
        - go to drawer
        - open drawer
        - take bowl from drawer
        - go to desk
      length: {easy: 4.0, hard: 0.0}
witness:
  - put bowl on desk
certificate:
  kind: replay
  witness_from: solution
  blind_rate: 0.3
weakness:
  name: parting_point
  summary: In 7 of 14 episodes the agent parts from the wins at "put bowl on desk", as when it does "put bowl on windowsill" for "put bowl on desk".
  tests_before: 0.143
  tests_after: 1.0
measured:
  agent: random
  before:
    rate: 0.1429
    interval: [0.0257, 0.5131]
    rollouts: 7
    mean_steps: 28.86
  after:
    rate: 0.5058
    interval: [0.2955, 0.723]
    rollouts: 14
    mean_steps: 17.36
    method: posterior
  curve:
    - [0.0, 7.0, 14]
    - [0.2, 3.0, 8]
