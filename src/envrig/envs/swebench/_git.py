"""Shell scripts that hide a repository's history from the agent, and pass its changes to the grader."""

import shlex

from envrig.envs.swebench._rows import Row

GIT_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_PAGER": "cat",
    **{
        f"GIT_{role}_{name}": value
        for role in ("AUTHOR", "COMMITTER")
        for name, value in {"NAME": "agent", "EMAIL": "agent@workspace", "DATE": "2000-01-01T00:00:00Z"}.items()
    },
}
# A copy has new inodes, and git would read every file again to see that it is the same.
_TRUST_TIMES = "git config core.checkStat minimal; git config core.trustctime false"
FIRST_COMMIT = f"""{_TRUST_TIMES}; git config gc.auto 0
mkdir -p .git/info; printf '%s\\n' __pycache__ '*.pyc' .pytest_cache >> .git/info/exclude
git update-ref refs/heads/main "$(git commit-tree -m 'Initial commit' "$(git write-tree)")"
git symbolic-ref HEAD refs/heads/main; git tag base"""

FORGET_HISTORY = f"""set -e; git add -A; git update-ref --no-deref HEAD HEAD
git for-each-ref --format='delete %(refname)' | git update-ref --no-deref --stdin
{FIRST_COMMIT}
rm -rf .git/logs .git/ORIG_HEAD .git/FETCH_HEAD .git/objects/info/commit-graph*
git repack -adq; git prune --expire=now"""
"""An image's repository may hold later commits, the fix among them."""

CHANGES = "/dev/shm/.git/changes.diff"
WRITE_CHANGES = f"""set -e; export PATH=/usr/local/bin:/usr/bin:/bin HOME=/nonexistent
kept=/.prepared/.git; [ -d $kept ] || kept=$PWD/.git
rm -rf /dev/shm/.git; git init -q --bare /dev/shm/.git; export GIT_DIR=/dev/shm/.git GIT_WORK_TREE=$PWD
{_TRUST_TIMES}; echo $kept/objects > $GIT_DIR/objects/info/alternates
cp $kept/index $GIT_DIR; mkdir -p $GIT_DIR/info; cp $kept/info/exclude $GIT_DIR/info
git add -A --ignore-errors || true
git diff --cached --binary --no-renames "$(git --git-dir=$kept rev-parse base)" > {CHANGES}"""
"""With a repository of its own, since the agent may have committed to the one there, set it up or removed it."""

# Tests, and whatever a test runner loads or obeys of its own accord. In these patterns * also matches a slash.
_FOLDERS = ("tests/*", "*.egg-info/*", "*.dist-info/*", "__pycache__/*")
_FILES = ("conftest.py", "sitecustomize*", "usercustomize*", "pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg")
_NOT_TAKEN = (
    *("testing/*", "test/*", "pytest.py", "unittest.py", "pytest/*", "unittest/*", "pyproject.toml", "*.pth", "*.pyc"),
    *(f"{above}{name}" for name in (*_FOLDERS, *_FILES) for above in ("", "*/")),
)


def files_of(patch: str) -> list[str]:
    """The paths that a patch leaves changed or removed."""
    from unidiff import PatchSet

    return [file.path for file in PatchSet(patch)]


def apply_changes(row: Row, file: str) -> str:
    """Apply an agent's patch, less its changes to the tests. It may change whatever the gold patch does."""
    options = [f"--exclude={path}" for path in files_of(row.test_patch)]
    options += [f"--include={path}" for path in files_of(row.patch)]
    options += [f"--exclude={pattern}" for pattern in _NOT_TAKEN]
    return shlex.join(["git", "apply", "--whitespace=nowarn", *options, "--include=*", file])


def apply_published(patch: str) -> str:
    """Apply one of a row's patches. A recipe's release is only near the commit that they were made for."""
    end = "END"
    while end in patch:
        end += "_OF_PATCH"
    return (
        f"cat > /tmp/p.diff <<'{end}' && {{ git apply --whitespace=nowarn /tmp/p.diff 2>/dev/null || "
        f"patch -p1 --quiet --batch --forward --fuzz=5 --no-backup-if-mismatch -i /tmp/p.diff; }}\n{patch}{end}"
    )
