format: 2
env: Refunds
task: lamp
components:
- chain:
    then:
    - {task: kettle, only_if: won}
    - {task: lamp, only_if: lost}
