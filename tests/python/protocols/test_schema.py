"""The schema plugin's patterns in the sandbox, where fuel bounds them. What a schema means is tested beside it."""

import json

import pika
import pytest
from harness import Sluice, interceptor

from .clients import Amqp


def checking(sluice: Sluice, pattern: str) -> Amqp:
    client = Amqp(sluice.start(interceptor("schema", f"schema = {{ pattern = '{pattern}' }}")))
    client.declare("orders")
    return client


def test_a_pattern_that_looks_ahead_checks_a_long_text_within_the_default_fuel(sluice: Sluice) -> None:
    client, name = checking(sluice, r"^(?!test-)[\p{L}-]+$"), json.dumps("é-" * 50_000)
    client.send("orders", name)
    with pytest.raises(pika.exceptions.NackError):
        client.send("orders", '"test-mug"')
    assert client.drain("orders") == [name]
    assert "hook failed" not in sluice.log()


def test_a_text_that_would_backtrack_for_ever_is_refused_and_the_next_is_checked(sluice: Sluice) -> None:
    client = checking(sluice, "^(?!b)(a|aa)+$")
    with pytest.raises(pika.exceptions.NackError):
        client.send("orders", json.dumps("a" * 200 + "!"))
    client.send("orders", '"aaa"')
    assert client.drain("orders") == ['"aaa"']
