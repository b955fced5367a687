# WebArena
# The three-arm protocol of EnvHarness (arXiv 2608.19880): 80 training tasks; 635 held out.
# The paper's code also evaluates on its training tasks. evolve refuses that, so the splits must share none.
#
# The splits are envrig's own, so the tasks drawn are not the paper's:
#   envrig evolve --config recipes/webarena.yaml --env webarena:sites.json -o reset=./reset.sh --agent MODEL --dry-run
format: 1
env: webarena
sample: 80
held_out_sample: 635
max_steps: 30
steps: 24000 # ten full episodes a task: five to observe and five to validate
seeds: 3
checkpoints: 1
band: [0.4, 0.6]
solutions: false # the paper's designer works from the agent's rollouts
