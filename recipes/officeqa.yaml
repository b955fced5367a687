# OfficeQA
# The three-arm protocol of EnvHarness (arXiv 2608.19880): 50 training questions; 172 held out, judged by exact match.
#
# The splits are envrig's own, so the tasks drawn are not the paper's:
#   envrig evolve --config recipes/officeqa.yaml --env officeqa:CSV -o docs=DIR --agent MODEL --dry-run
format: 1
env: officeqa
sample: 50
held_out_sample: 172
max_steps: 30
steps: 15000 # ten full episodes a task: five to observe and five to validate
seeds: 3
checkpoints: 1
band: [0.4, 0.6]
solutions: false # the paper's designer works from the agent's rollouts
