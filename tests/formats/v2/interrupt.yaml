format: 2
env: Refunds
task: lamp
components:
- chain:
    then:
    - task: kettle
      interrupt: {pattern: ^find_order}
