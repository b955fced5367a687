format: 1
roles:
  escalate_case: write
rules:
  - text: Authenticate before any change
    first: ^verify_identity
  - text: Confirm before cancelling
    action: ^cancel_
    confirmed: \byes\b
  - text: Never delete an account
    action: ^delete_account
    never: true
