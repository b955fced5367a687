# envrig check examples/harnesses/miniwob-fill-before-login.yaml --env browsergym:miniwob.login-user
format: 1
env: browsergym
task: miniwob.login-user/0
components:
  - contract:
      kit: require_before
      params: {action: 'click\(bid="20"', first: 'fill\(bid="19"', message: Enter the password before you log in.}
witness:
  - {tool: fill, args: {bid: "16", value: cierra}}
  - {tool: fill, args: {bid: "19", value: 11L}}
  - {tool: click, args: {bid: "20"}}
