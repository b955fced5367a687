# Tasks on the reference git server: pip install 'envrig[mcp]' mcp-server-git
format: 1
command: mcp-server-git --repository ${ENVRIG_EPISODE_DIR}
keep_server: true  # it reads the repository anew in each call
env:  # fixed, so that the same calls give the same commit hashes
  GIT_AUTHOR_NAME: Dev
  GIT_AUTHOR_EMAIL: dev@example.com
  GIT_AUTHOR_DATE: 2025-01-01T00:00:00 +0000
  GIT_COMMITTER_NAME: Dev
  GIT_COMMITTER_EMAIL: dev@example.com
  GIT_COMMITTER_DATE: 2025-01-01T00:00:00 +0000
  GIT_CONFIG_GLOBAL: /dev/null
setup: |
  git init -q -b main
  echo 'timeout = 30' > settings.toml
  echo 'Instal with pip.' > README.md
  git add .
  git commit -qm Start
  echo 'Not for the repository.' > notes.txt
tasks:
  - id: typo
    goal: In the repository /episode, commit README.md, and nothing else, on a new branch named typo.
    setup: echo 'Install with pip.' > README.md
    check:
      - test "$(git diff --name-only main typo --)" = README.md
      - test "$(git rev-list --count main)" = 1
    reference:
      - {tool: git_create_branch, args: {repo_path: /episode, branch_name: typo}}
      - {tool: git_checkout, args: {repo_path: /episode, branch_name: typo}}
      - {tool: git_add, args: {repo_path: /episode, files: [README.md]}}
      - {tool: git_commit, args: {repo_path: /episode, message: Update README.md}}
  - id: timeout
    goal: In the repository /episode, commit settings.toml, and nothing else, on a new branch named timeout.
    setup: echo 'timeout = 60' > settings.toml
    check:
      - test "$(git diff --name-only main timeout --)" = settings.toml
      - test "$(git rev-list --count main)" = 1
    reference:
      - {tool: git_create_branch, args: {repo_path: /episode, branch_name: timeout}}
      - {tool: git_checkout, args: {repo_path: /episode, branch_name: timeout}}
      - {tool: git_add, args: {repo_path: /episode, files: [settings.toml]}}
      - {tool: git_commit, args: {repo_path: /episode, message: Update settings.toml}}
  - id: license  # it has no reference, so the agent's own wins serve as witnesses
    goal: In the repository /episode, commit LICENSE, and nothing else, on a new branch named license.
    setup: echo MIT > LICENSE
    check:
      - test "$(git diff --name-only main license --)" = LICENSE
      - test "$(git rev-list --count main)" = 1
