"""The examples for Compose, unchanged on real Docker; and that no example or tutorial is without a test."""

import json
import re

import pytest

from lab import examples, rocm, tutorials
from lab.engines import Docker
from lab.examples import OLLAMAS_HIP, USER, Got, example, owned, page
from lab.host import REPOSITORY, Host
from lab.images import OPENS, opens


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} - {"README.md"}


def named_in_tests(function):
    return {name for test in REPOSITORY.glob("tests/*/test_*.py")
            for name in re.findall(rf'\b{function}\("(.+?)"\)', test.read_text())}


def test_every_example_and_tutorial_has_a_test():
    assert files_in(examples.FOLDER) == named_in_tests("example")
    assert files_in(tutorials.FOLDER) == named_in_tests("tutorial")


def test_the_readme_of_the_examples_leads_to_each():
    links = re.findall(r"\]\((\w.+?)\)", (examples.FOLDER / "README.md").read_text())
    assert set(links) == files_in(examples.FOLDER)


@pytest.fixture(scope="module")
def docker():
    """runc stays its default runtime. The host has a ROCm to lend."""
    with Host("testing") as host:
        rocm.lay_out(host.path("/opt/rocm"))
        host.run("rocport", "configure", "docker")
        yield Docker(host, None)


def up(docker, archive, text):
    """Starts a project, and returns a function that runs Compose on it."""
    def compose(*arguments):
        return docker.host.run("docker", "compose", "--file=-", *arguments, stdin=text).stdout

    docker("load", f"--input={archive}")
    compose("up", "--detach", "--pull=never")
    return compose


def holders(host):
    return [[holder["name"] for holder in gpu["holders"]]
            for gpu in json.loads(host.run("rocport", "list", "--json").stdout)["gpus"]]


def test_the_model_server_has_every_gpu_and_its_own_rocm_and_keeps_its_models(docker):
    compose = up(docker, examples.ollama(docker.host), example("compose/model-server.yaml"))
    assert page(docker.host, 11434) == "ollama"
    got = Got.read(compose("logs", "--no-log-prefix"))
    assert (got.uid, got.nodes, got.lent) == (USER, owned(opens(128, 129)), [])
    assert f"the image's own ({OLLAMAS_HIP})" in got.report
    assert holders(docker.host) == [["model-server-ollama-1"]] * 2
    compose("exec", "--no-TTY", "ollama", "ollama", "pull", "small")
    compose("down")
    assert docker.host.path("/var/lib/docker/volumes/model-server_models/_data/.ollama/small").exists()


def test_the_media_server_has_one_render_node_and_neither_rocm_nor_a_booking(docker):
    docker.host.write("/srv/media/film", "pictures")
    compose = up(docker, examples.jellyfin(docker.host), example("compose/media-server.yaml"))
    assert page(docker.host, 8096) == "jellyfin"
    got = Got.read(compose("logs", "--no-log-prefix"))
    assert (got.uid, got.nodes, got.lent) == (USER, owned({"/dev/dri/renderD128": OPENS}), [])
    assert not any("media-server-jellyfin-1" in names for names in holders(docker.host))
    assert compose("exec", "--no-TTY", "jellyfin", "cat", "/media/film") == "pictures"
