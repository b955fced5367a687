format: 1
env: house
task: example
seed: 3
dial: 0.5
components:
  - stage:
      actions:
        - go to desk
        - tool: close
          args:
            id: T1
      length: {easy: 2.0, hard: 0.0}
  - contract:
      kit: thin_choices
      params:
        share: {easy: 0.0, hard: 0.8}
  - contract:
      code: |
        def filter_action(action, ctx):
            return action
  - chain:
      then:
        - task: 3-3-7-7
          env: toy24
witness:
  - look
certificate:
  kind: replay
  witness_from: solution
  blind_rate: 0.0
weakness:
  name: loops
measured:
  agent: learner
  before:
    rate: 1.0
    interval: [0.68, 1.0]
    rollouts: 8
  after:
    rate: 0.5
    interval: [0.28, 0.72]
    rollouts: 16
