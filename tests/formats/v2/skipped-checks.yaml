format: 2
env: house
task: move-bowl-desk-small
components:
  - contract:
      kit: fail_first_try
      params:
        pattern: ^take
witness:
  - go to drawer
  - open drawer
  - take bowl from drawer
  - take bowl from drawer
  - go to desk
  - put bowl on desk
certificate:
  kind: replay
  witness_from: played win
  blind_rate: 0.0
  skipped:
    - trivial
