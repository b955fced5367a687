# SpreadsheetBench
# The three-arm protocol of EnvHarness (arXiv 2608.19880): 100 training tasks; 897 cases held out.
#
# envrig has no such environment yet. Bring your own, and name its splits with --split and --held-out:
#   envrig evolve --config recipes/spreadsheetbench.yaml --env py:FILE:NAME --agent MODEL --dry-run
format: 1
env: spreadsheetbench
sample: 100
held_out_sample: 897
max_steps: 24
steps: 24000 # ten full episodes a task: five to observe and five to validate
seeds: 3
checkpoints: 1
band: [0.4, 0.6]
solutions: false # the paper's designer works from the agent's rollouts
