format: 2
dial: 1.0
components:
- contract:
    kit: rate_limit
    params:
      tries: {easy: 0, hard: 3}
