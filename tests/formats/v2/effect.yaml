format: 2
env: house
task: wash-mug-table-large
dial: 0.2
components:
  - stage:
      actions:
        - go to desk
        - take mug from desk
        - go to sink
      length: {easy: 3.0, hard: 0.0}
      as_turns: true
  - contract:
      kit: require_before
      params:
        action: ^put\b
        first: ^wash\b
  - contract:
      kit: thin_choices
      params:
        share: 0.98
        keep:
          - go to desk
          - take mug from desk
          - go to sink
          - wash mug
          - go to table
          - put mug on table
witness:
  - go to sink
  - wash mug
  - go to table
  - put mug on table
certificate:
  kind: replay
  witness_from: solution
  blind_rate: 0.7
weakness:
  name: skipped_prerequisite
  summary: In 16 of 24 episodes the agent skips a step or check that "put" needs ("Something else has to be done first.").
  tests_before: 0.007
  tests_after: 0.082
  per: step
measured:
  agent: 'learner #90e0feec1577'
  before:
    rate: 0.0
    interval: [0.0, 0.2425]
    rollouts: 12
    mean_steps: 30.0
  after:
    rate: 0.3875
    interval: [0.202, 0.595]
    rollouts: 14
    mean_steps: 26.21
    method: posterior
  curve:
    - [0.0, 8.0, 10]
    - [0.2, 4.0, 14]
    - [0.6, 3.0, 8]
  effect:
    p_value: 0.0079
    tasks: 1
