"""The tutorials' commands, as they are written and in their order, on the release's artifacts."""

import pytest

from lab import packages
from lab.docker_host import add_compose, add_debian_image, add_rocm, docker_host
from lab.first_cluster import first_cluster
from lab.gpu_node import GPU
from lab.host import wait_for
from lab.packaged_node import SPEC
from lab.packages import etc
from lab.tutorials import follow, tutorial


def test_the_tutorial_for_a_docker_host():
    with docker_host("debian13") as host:
        add_debian_image(host)
        add_rocm(host)
        add_compose(host)
        host.sh(f"cp /lab/dist/{packages.tarball().name} /root")
        before = etc(host)
        follow(tutorial("docker-host.md"), host, failing=["AMD_VISIBLE_DEVICES=99"])
        assert etc(host) == before
        assert host.run("docker", "ps", "--all", "--quiet").stdout == ""


@pytest.fixture
def node():
    with first_cluster("namespace") as node:
        yield node


def test_the_tutorial_for_a_cluster(node):
    node.host.sh("cp /lab/dist/*.tgz /lab/dist/*-image.tar /lab/dist/*-x86_64.tar.gz /root")
    follow(tutorial("cluster.md"), node.host, repeated=["kubectl get", "kubectl logs", "kubectl rocport"])
    wait_for(lambda: node.host.read(SPEC) is None, "the spec to go")
    node.wait_for_allocatable(GPU, 0)
