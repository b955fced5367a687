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
  blind_rate: 0.25
weakness:
  name: parting_point
  summary: In 7 of 10 episodes the agent parts from the wins at "put bowl on desk", as when it does "put bowl on windowsill" for "put bowl on desk".
  tests_before: 0.0
  tests_after: 1.0
measured:
  agent: random
  max_steps: 10
  before:
    rate: 0.0
    interval: [0.0, 0.4345]
    rollouts: 5
    mean_steps: 10.0
  after:
    rate: 0.3255
    interval: [0.0971, 0.6178]
    rollouts: 10
    mean_steps: 7.6
    method: posterior
  curve:
    - [0.0, 3.0, 10]
