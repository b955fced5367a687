format: 1
env: house
options: {}
max_steps: 12
success_at: 1
split: [train]
task_seed: 0
limit: 4
sample: 2
held_out: [held_out]
held_out_sample: 2
agent: learner
action_format: tools
model_options: {}
embedder: words
metric: success
seed: 3
seeds: 1
steps: 40
checkpoints: 2
rollouts: 2
band: [0.4, 0.6]
components: [stage]
rerig: false
solutions: false
learning_rate: [0.5, 0.25]
designer: search
generated: sound/disk
