# The hooks use the tools of your active environment: pip install -e ".[dev]"
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: static
        name: style, types and layers
        entry: .ci/check style types layers
        language: system
        pass_filenames: false
        files: \.(py|toml)$
        stages: [pre-commit]
      - id: tests
        name: quick tests
        entry: .ci/check tests
        language: system
        pass_filenames: false
        always_run: true
        stages: [pre-push]
