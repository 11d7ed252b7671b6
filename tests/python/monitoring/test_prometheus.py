"""The metrics, the alert rules and the dashboard: by promtool, in a cluster, and beside a real RabbitMQ."""

import json
import re
from pathlib import Path

import pika
import pytest
from bridges.rabbitmq import RabbitMq
from bridges.tools import bridge, channel, queue
from command.tools import api
from harness import REPOSITORY, Sluice, interceptor, wait_for
from pika.adapters.blocking_connection import BlockingChannel
from protocols.clients import Amqp
from released.nodes import cluster_in

from .tools import Scrape, promtool, scrape

RULES, DASHBOARD = (REPOSITORY / "docs/monitoring" / name for name in ("alerts.yml", "dashboard.json"))
RULE_TESTS = Path(__file__).parent / "alerts_test.yml"
# Their values are the machine's, or the release's.
OWN_VALUES = re.compile(r"rabbitmq_(process_|disk_space_|resident_memory_|build_info)")


def dashboard_queries() -> list[str]:
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    variables = [it["query"] for it in dashboard["templating"]["list"] if it["type"] == "query"]
    queries += [re.sub(r"label_values\((.*), (\w+)\)", r"count by (\2) (\1)", query) for query in variables]
    return [query.replace("$__rate_interval", "1m") for query in queries]


def test_every_rule_has_a_test_and_passes_it() -> None:
    ran = promtool("test", "rules", RULE_TESTS)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    fired = re.findall(r"- alertname: (\w+)", RULE_TESTS.read_text())
    assert set(re.findall(r"- alert: (\w+)", RULES.read_text())) == set(fired)


def test_every_query_of_the_dashboard_parses(tmp_path: Path) -> None:
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    ran = promtool("check", "rules", tmp_path / "rules.yml")
    assert f"SUCCESS: {len(rules)} rules found" in ran.stdout and len(rules) > 25, ran.stdout + ran.stderr


def check_series_exist(scraped: Scrape) -> None:
    """Each series that a query names is exported, with each label that it selects or groups by."""
    expressions = re.findall(r"expr: (.*?)\n +(?:for|labels):", RULES.read_text(), re.DOTALL)
    assert len(expressions) == RULES.read_text().count("- alert:")
    exported = {name for name, _, _ in scraped.series()}
    for query in expressions + dashboard_queries():
        selectors = re.findall(r"\b((?:sluice|rabbitmq)_\w+)(\{.*?\})?", query)
        assert selectors or "up{" in query
        grouped = {label for group in re.findall(r"by \((.*?)\)", query) for label in group.split(", ")}
        for name, matchers in selectors:
            assert name in exported, query
            assert (grouped | set(re.findall(r'(\w+)[=!~]+"', matchers))) - {"job"} <= scraped.labels(name), query


def test_a_cluster_counts_each_thing_once_and_keeps_its_history_through_a_failover(tmp_path: Path) -> None:
    with cluster_in(tmp_path) as cluster:
        once = interceptor("dedup", 'key = "property:message_id"', 'queues = ["jobs"]')
        cluster.configure(queue("jobs") + queue("idle") + once + bridge('queue = "idle"', 'queue = "jobs"'))
        cluster.form()
        amqp = Amqp(cluster.follower())
        for name in "aab":
            amqp.send("jobs", name, message_id=name)
        amqp.channel.basic_ack(amqp.channel.basic_get("jobs")[0].delivery_tag)
        # Its confirm comes after the commit of the ack.
        amqp.send("jobs", "c", message_id="c")

        def scrape_all() -> Scrape:
            return Scrape("".join(scrape(node.http_url()).text for node in cluster.nodes if node.process))

        gauges = ["rabbitmq_queues", "rabbitmq_queue_messages_ready", "sluice_queue_messages_ready"]
        scraped = scrape_all()
        assert [scraped.sum(name) for name in [*gauges, "rabbitmq_connections"]] == [2, 2, 2, 1]
        assert scraped.sum("rabbitmq_global_messages_received_total") == 4
        assert len(scraped.values("rabbitmq_identity_info", rabbitmq_cluster="sluice")) == 3
        check_series_exist(scraped)

        cluster.leader().kill()
        wait_for("the next leader", lambda: [scrape_all().sum(name) for name in gauges] == [2, 2, 2])
        way = ["enqueued", "dropped by dedup: duplicate of message 1", "delivered", "acked"]
        for node in (node for node in cluster.nodes if node.process):
            wait_for("its view", lambda node=node: scrape(node.http_url()).values("sluice_vhost_up") == [1])
            for query in ("message=a", "key=a"):
                assert [it["text"] for it in api(node, "GET", f"sluice/v1/traces/%2F?{query}")["items"]] == way


def test_histograms_count_each_commit_confirm_and_call(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start(queue("jobs") + queue("log", 'x-queue-type = "stream"') + interceptor("dedup")))
    for body in "abc":
        amqp.send("jobs", body)
    scraped = scrape(sluice.http_url())
    commits = scraped.sum("sluice_vhost_commits_total")
    for family, count in [("vhost_confirm", 3), ("vhost_commit", commits), ("interceptor_call", 3)]:
        name = f"sluice_{family}_duration_seconds"
        buckets = scraped.values(f"{name}_bucket")
        assert (scraped.types()[name], scraped.sum(f"{name}_count"), buckets[-1]) == ("histogram", count, count)
        assert buckets == sorted(buckets) and scraped.sum(f"{name}_sum") > 0
    age = "sluice_queue_oldest_message_age_seconds"
    wait_for("an age", lambda: scrape(sluice.http_url()).sum(age, queue="jobs") > 0)
    assert scraped.values(age, queue="log") == [0]
    assert scraped.values("sluice_queue_info", queue="log", type="stream") == [1]

    for path in ("metrics", "metrics/per-object", "metrics/detailed"):
        findings = promtool("check", "metrics", given=scrape(sluice.http_url(), path).text).stderr.splitlines()
        # RabbitMQ has chosen this name, which ends as a histogram's count does.
        assert [it for it in findings if not it.startswith("rabbitmq_unreachable_cluster_peers_count ")] == []


def work(link: BlockingChannel) -> None:
    """Leaves three messages ready and one unacked."""
    link.queue_declare("q", durable=True)
    link.confirm_delivery()
    for key in "qqqqqqxx":
        link.basic_publish("", key, b"12345", pika.BasicProperties(delivery_mode=2))
    with pytest.raises(pika.exceptions.UnroutableError):
        link.basic_publish("", "x", b"", mandatory=True)
    link.basic_get("q", auto_ack=True)
    link.basic_ack(link.basic_get("q")[0].delivery_tag)
    link.basic_nack(link.basic_get("q")[0].delivery_tag)
    link.basic_qos(prefetch_count=1)
    next(link.consume("q"))


def test_rabbitmqs_series_have_the_types_labels_and_values_that_rabbitmq_gives(sluice: Sluice, tmp_path: Path) -> None:
    sluice.start()
    (tmp_path / "rabbitmq").mkdir()
    rabbitmq = RabbitMq(tmp_path / "rabbitmq", plugins="rabbitmq_prometheus")
    families = "family=queue_coarse_metrics&family=queue_metrics&family=queue_consumer_count"
    try:
        rabbitmq.start()
        with channel(sluice.amqp_url()) as own, channel(rabbitmq.amqp_url()) as other:
            work(own)
            work(other)
            for path, least in [("metrics", 30), ("metrics/per-object", 30), (f"metrics/detailed?{families}", 9)]:

                def compare(path: str = path) -> tuple[Scrape, Scrape] | None:
                    """RabbitMQ's numbers follow with a delay."""
                    ours, theirs = scrape(sluice.http_url(), path), scrape(rabbitmq.http_url(), path)
                    names = [name for name in ours.types("rabbitmq_") if not OWN_VALUES.match(name)]
                    differing = {it: (ours.sum(it), theirs.sum(it)) for it in names if ours.sum(it) != theirs.sum(it)}
                    print(differing)
                    return None if differing else (ours, theirs)

                ours, theirs = wait_for("the same values", compare)
                types = ours.types("rabbitmq_")
                assert len(types) >= least
                for name, kind in types.items():
                    assert theirs.types()[name] in (kind, "untyped"), name
                    if name.endswith("_info"):
                        assert ours.labels(name) <= theirs.labels(name), name
                    else:
                        assert ours.labels(name) == ({"vhost"} if "_global_" in name else theirs.labels(name)), name
    finally:
        rabbitmq.close()
