format: 2
env: Refunds
task: lamp
components:
- contract:
    kit: end_on
    params: {pattern: ^refund, unless_after: ^find_order}
