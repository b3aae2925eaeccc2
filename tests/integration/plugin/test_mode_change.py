"""rocport-plugin while `rocport partition` changes the cards one by one."""

from lab.host import wait_for
from lab.partitions import Driver, splittable

FIRST, SECOND = "0000:10:00.0", "0000:11:00.0"


def test_the_other_cards_stay_on_offer_throughout_and_after_a_restart(new_node):
    node = new_node(splittable(2, 2))
    plugin = node.start()
    others = [SECOND, "amdgpu_xcp_7"]
    assert len(plugin.healthy()) == 4
    with Driver(node.host) as driver:
        # Longer than a pulse, so that the plugin sees the host with no GPU at all.
        driver.rebuild_seconds = 1.5
        driver.may_go_on.clear()
        command = node.host.spawn("rocport", "partition", FIRST, "SPX")
        wait_for(lambda: driver.changes, "the change to begin")
        plugin.wait_for_healthy(others)
        driver.may_go_on.set()
        assert command.wait() == 0, command.log()
        node.daemon.wait_for_log(f"offering the cards in dpx_nps1, and not {FIRST} in spx_nps1")
        assert all(each[id].health == "Healthy" for each in plugin.lists for id in others)
        assert "unhealthy" not in node.daemon.log()

        node.daemon.stop()
        plugin = node.start()
        assert plugin.healthy() == others
        driver.rebuild_seconds = 0
        node.host.run("rocport", "partition", SECOND, "SPX")
        plugin.wait_for_healthy([FIRST, SECOND])


def test_a_card_that_a_pod_was_granted_is_in_use_before_its_container_starts(new_node):
    node = new_node(splittable(1, 1))
    node.start().allocate(SECOND)

    def dry_run(card):
        return node.host.run("rocport", "partition", card, "CPX", "--dry-run", check=False)

    wait_for(lambda: f"{SECOND} is in use by a pod that was admitted lately" in dry_run(SECOND).stderr, "the refusal")
    assert dry_run(FIRST).returncode == 0
