# SpreadsheetBench
# The three-arm protocol of EnvHarness (arXiv 2608.19880): 100 training tasks; 897 cases held out.
#
# The splits are envrig's own, so the tasks drawn are not the paper's:
#   envrig evolve --config recipes/spreadsheetbench.yaml --env spreadsheetbench:DIR --agent MODEL --dry-run
format: 1
env: spreadsheetbench
sample: 100
held_out_sample: 299 # tasks, of three cases each
max_steps: 24
steps: 24000 # ten full episodes a task: five to observe and five to validate
seeds: 3
checkpoints: 1
band: [0.4, 0.6]
solutions: false # the paper's designer works from the agent's rollouts
