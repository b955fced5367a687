format: 1
env: house
task: move-bowl-desk-small
dial: 0.0
components:
  - contract:
      kit: thin_choices
      params:
        share: {easy: 0.85, hard: 0.0}
        keep:
          - go to drawer
          - open drawer
          - take bowl from drawer
          - go to desk
          - put bowl on desk
  - contract:
      kit: step_budget
      params:
        steps: 14
witness:
  - go to drawer
  - open drawer
  - take bowl from drawer
  - go to desk
  - put bowl on desk
certificate:
  kind: replay
  witness_from: solution
  blind_rate: 0.3
