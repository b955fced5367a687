"""A real instance on real Podman, in an image that is built here with the layout of the official one."""

import shutil

import pytest
from engines import containers, eventually, podman, require_podman

import envrig
from envrig import Action
from envrig.envs.swebench._build import built_source, built_venv, find_python
from envrig.envs.swebench._rows import read_data

pytestmark = [pytest.mark.slow, pytest.mark.podman]
TASK = "django__django-12304"
IMAGE = "docker.io/swebench/sweb.eval.x86_64.django_1776_django-12304:latest"


@pytest.fixture
def rows(shared, tmp_path, monkeypatch):
    require_podman(monkeypatch)
    file, root = shared / "data/swebench/verified_rows.jsonl", tmp_path / "root"
    recipe, conda = read_data(file, None).recipes[TASK], root / "opt/miniconda3"
    unused = shutil.ignore_patterns("test", "site-packages", "config-*", "*.opt-?.pyc", "*.a", "include", "share")
    shutil.copytree(find_python(recipe.python).resolve().parents[1], conda / "envs/testbed", True, unused)
    (root / "usr/lib").mkdir(parents=True)
    for library in conda.glob("envs/testbed/lib/libpython*.so.*"):
        library.rename(root / "usr/lib" / library.name)
    packages = conda / "envs/testbed/lib/python3.6/site-packages"
    shutil.copytree(built_venv(recipe) / "lib/python3.6/site-packages", packages)
    (packages / "django.pth").write_text("/testbed\n")
    (conda / "bin").mkdir()
    (conda / "bin/activate").touch()
    shutil.copytree(built_source(recipe), root / "testbed", symlinks=True)
    (tmp_path / "Dockerfile").write_text("FROM localhost/envrig-base\nCOPY root /\n")
    podman("build", "--quiet", "--tag", IMAGE, str(tmp_path))
    yield file
    eventually(lambda: not containers())
    podman("rmi", IMAGE)


def test_the_gold_patch_resolves_an_instance_in_its_image_and_another_change_does_not(rows, tmp_path):
    where = {"env": f"swebench:{rows}", "options": {"images": True, "engine": "podman"}, "task": TASK}
    result = envrig.evaluate(agent="reference", rollouts=1, out=tmp_path / "run", **where)
    assert (result.success_rate, result.errors) == (1, 0)
    episode = envrig.play([Action("bash", {"command": "touch NOTES; git log --format=%s; ls /sys/class/net"})], **where)
    assert (episode.steps[0].shown.text, episode.won) == ("Initial commit\nlo", False)
