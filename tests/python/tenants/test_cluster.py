"""What is set on one member holds on all, and after a failover."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pika
from command.tools import api
from harness import Sluice, wait_for
from released.nodes import cluster_in

from .tools import add_ann, connect, connection_refusal, fill_until_blocked, limit, refusal, restrict


def attempt(node: Sluice) -> pika.BlockingConnection | None:
    with suppress(pika.exceptions.AMQPConnectionError):
        return connect(node)
    return None


def test_limits_count_in_the_whole_cluster_and_outlast_its_leader(tmp_path: Path) -> None:
    with cluster_in(tmp_path) as cluster:
        cluster.configure("")
        cluster.form()
        first, second, third = cluster.nodes
        wait_for("the second feature level", lambda: all(cluster.feature_level(node) >= 2 for node in cluster.nodes))
        restrict(add_ann(first), "^ann", "")
        limit(second, "user-limits/ann/max-connections", 4)
        limit(second, "user-limits/ann/max-channels", 3)
        limit(third, "vhost-limits/%2F/max-queues", 1)
        limit(third, "vhost-limits/%2F/max-disk-bytes", 1 << 20)
        api(first, "PUT", "operator-policies/%2F/cap", {"pattern": "", "definition": {"max-length": 1000}})

        with ThreadPoolExecutor(12) as pool:
            admitted = [connection for connection in pool.map(attempt, cluster.nodes * 4) if connection]
        assert len(admitted) == 4
        for connection in admitted:
            connection.close()
        connections = [connect(node) for node in cluster.nodes]
        assert all(connection.channel() for connection in connections)
        assert "user limit of 3" in connection_refusal(connections[0].channel)
        for connection in connections[1:]:
            connection.close()

        leader = cluster.leader()
        survivor = next(node for node in cluster.nodes if node is not leader)
        doomed, ann = connect(leader), connect(survivor)
        assert fill_until_blocked(doomed, "jobs")[1] == ["at this vhost's limit on disk"]
        limit(survivor, "user-limits/ann/max-connections", 2)
        leader.kill()
        wait_for("the dead member's place", lambda: attempt(survivor))
        assert "queue limit" in refusal(ann, lambda it: it.queue_declare("second"))
        assert "read access to topic" in refusal(ann, lambda it: it.queue_bind("jobs", "amq.topic", "#"))
        assert api(survivor, "GET", "queues/%2F/jobs")["operator_policy"] == "cap"
        notices = fill_until_blocked(ann, "jobs")[1]
        assert notices == ["at this vhost's limit on disk"]

        def has_room() -> bool:
            api(survivor, "DELETE", "queues/%2F/jobs/contents")
            ann.process_data_events()
            return "unblocked" in notices

        wait_for("the block's end", has_room)
