# ALFWorld
# The three-arm protocol of EnvHarness (arXiv 2608.19880): 100 training games; 140 seen and 134 unseen games held out.
#
# Without --agent, the learner stands in for the model:
#   envrig evolve --config recipes/alfworld.yaml --env alfworld:DIR --agent MODEL --dry-run
format: 1
env: alfworld
split: train
sample: 100
held_out: [valid_seen, valid_unseen]
max_steps: 50
steps: 50000 # ten full episodes a task: five to observe and five to validate
seeds: 3
checkpoints: 1
band: [0.4, 0.6]
solutions: false # the paper's designer works from the agent's rollouts
