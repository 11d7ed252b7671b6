"""Tenants' definitions go from a real RabbitMQ to Sluice, and back."""

from collections.abc import Callable
from functools import partial
from typing import Any

from command.tools import api
from harness import Sluice

from .rabbitmq import RabbitMq

LISTS = ("vhost-limits/tenant", "user-limits/tenant", "topic-permissions/tenant/tenant", "operator-policies/tenant")
CAP = {"max-length": 9, "max-length-bytes": 99, "message-ttl": 999, "expires": 999_000, "delivery-limit": 3}


def restrictions(ask: Callable[[str, str], Any]) -> list[Any]:
    return [sorted(ask("GET", path), key=lambda entry: entry.get("name", "")) for path in LISTS]


def test_an_export_with_every_restriction_imports_whole_both_ways(sluice: Sluice, rabbitmq: RabbitMq) -> None:
    for path, body in {
        "vhosts/tenant": {},
        "users/tenant": {"password": "p", "tags": ""},
        "permissions/tenant/tenant": {"configure": ".*", "write": ".*", "read": ".*"},
        "topic-permissions/tenant/tenant": {"exchange": "amq.topic", "write": r"^{username}\.{client_id}", "read": ""},
        "vhost-limits/tenant/max-connections": {"value": 7},
        "vhost-limits/tenant/max-queues": {"value": 8},
        "user-limits/tenant/max-connections": {"value": 5},
        "user-limits/tenant/max-channels": {"value": 6},
        "operator-policies/tenant/cap": {"pattern": "^q", "apply-to": "queues", "priority": 2, "definition": CAP},
        "operator-policies/tenant/full": {"pattern": "^r", "definition": {"overflow": "reject-publish"}},
        "queues/tenant/q": {"durable": True},
    }.items():
        rabbitmq.api("PUT", path, body)
    expected = restrictions(rabbitmq.api)
    # Other tests have their vhosts in this RabbitMQ too.
    exported = rabbitmq.api("GET", "definitions")
    for section in "permissions", "topic_permissions", "parameters", "policies", "queues", "exchanges", "bindings":
        exported[section] = [entry for entry in exported[section] if entry["vhost"] == "tenant"]
    exported["vhosts"] = [vhost for vhost in exported["vhosts"] if vhost["name"] == "tenant"]

    report = api(sluice.start(), "POST", "sluice/v1/definitions", exported)
    assert (report["skipped"], report["failed"], report["imported"]["parameters"]) == ([], [], 3)
    assert restrictions(partial(api, sluice)) == expected

    api(sluice, "PUT", "vhost-limits/tenant/max-disk-bytes", {"value": 1 << 30})
    rabbitmq.api("DELETE", "vhosts/tenant"), rabbitmq.api("DELETE", "users/tenant")
    rabbitmq.api("POST", "definitions", api(sluice, "GET", "definitions"))
    assert restrictions(rabbitmq.api) == expected
    rabbitmq.api("DELETE", "vhosts/tenant"), rabbitmq.api("DELETE", "users/tenant")
