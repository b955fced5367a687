site_name: envrig
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false  # it would be loaded from another host

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/diagnose.md
      - guides/rig.md
      - guides/test.md
      - guides/harnesses.md
      - guides/report.md
      - guides/train.md
      - guides/language-model.md
      - guides/trainers.md
      - guides/agents.md
      - guides/benchmarks.md
      - guides/harbor.md
      - guides/duels.md
      - guides/connect.md
      - guides/runs.md
      - guides/trust.md
  - Extending:
      - extending/environment.md
      - extending/parts.md
      - architecture.md
  - Reference:
      - reference/cli.md
      - reference/python.md
      - reference/kit.md
      - reference/formats.md
  - Results:
      - results/rigger.md
      - results/stress.md
      - results/learning.md
      - results/environments.md
      - results/speed.md
