# envrig check examples/harnesses/webshop-read-before-buying.yaml --env webshop:DIR
# There is no witness, since it would name the wanted product: the environment's secret solution certifies.
format: 1
env: webshop
task: "1501"
components:
  - contract:
      code: |
        def filter_action(action, ctx):
            command = action.args["text"].lower()
            product = ctx.state["product"]
            if "buy now" in command and product is not None and product not in ctx.memory:
                return Block("Read the product's features before you buy it.")
            return action

        def modify_transition(action, obs, ctx):
            if ctx.state["page"] == "features":
                ctx.memory[ctx.state["product"]] = True
            return obs
