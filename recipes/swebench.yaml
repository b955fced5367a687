# SWE-bench
# The three-arm protocol of EnvHarness (arXiv 2608.19880): 100 tasks of Lite for training; the 407 of Verified that are not in Lite held out.
#
# VERIFIED and LITE are the two published sets of rows (docs/guides/benchmarks.md). It needs Docker or Podman:
#   envrig evolve --config recipes/swebench.yaml --env swebench:VERIFIED -o train=LITE --agent MODEL --dry-run
format: 1
env: swebench
sample: 100
held_out_sample: 407
max_steps: 250
steps: 250000 # ten full episodes a task: five to observe and five to validate
seeds: 3
checkpoints: 1
band: [0.4, 0.6]
solutions: false # the paper's designer works from the agent's rollouts
