"""The API client's PUT, DELETE and informer, on the real API server and a kind that no program of ours knows."""

import json

CLIENT = ("/lab/tests/api-client", "/run/client.conf")
MAPS = "/api/v1/namespaces/default/configmaps"


def test_an_object_is_replaced_once_removed_once_and_followed_throughout(plane):
    host = plane.host
    host.write(CLIENT[1], plane.kubeconfig(plane.certificate_user("tester", "system:masters")))
    first = plane.request("POST", MAPS, {"metadata": {"name": "one"}, "data": {"old": "1"}})
    informer = host.spawn(*CLIENT, "FOLLOW", MAPS)
    informer.wait_for_log("listed the objects")

    put = (*CLIENT, "PUT", f"{MAPS}/one", json.dumps(first | {"data": {"new": "2"}}))
    assert json.loads(host.run(*put).stdout)["data"] == plane.request("GET", f"{MAPS}/one")["data"] == {"new": "2"}
    assert "with 409" in host.run(*put, check=False).stderr
    assert [host.run(*CLIENT, "DELETE", f"{MAPS}/one").stdout for _ in range(2)] == ["removed", "absent"]

    informer.wait_for_log("gone")
    assert [line.removeprefix("api-client: ") for line in informer.log().splitlines()] == [
        'has {"old":"1"}', "listed the objects", 'has {"new":"2"}', 'gone {"new":"2"}']

    host.write(CLIENT[1], plane.kubeconfig(plane.certificate_user("stranger", "none")))
    assert "with 403" in host.run(*CLIENT, "DELETE", f"{MAPS}/one", check=False).stderr
