"""The bundled `mask`, on `guest`: no protocol and no way to a message shows what it hides."""

import hmac
import json

import pika
import pytest
from command.tools import must, run
from harness import Sluice, interceptor
from proton import Message, symbol
from proton.utils import BlockingConnection

from .clients import Amqp, Mqtt, Stomp, api

KEY = "a key of enough bytes"
USERS = "".join(
    f'[[user]]\nname = "{name}"\npassword = "{name}"\ntags = ["administrator"]\n'
    f'[[permission]]\nuser = "{name}"\nconfigure = ".*"\nwrite = ".*"\nread = ".*"\n'
    for name in ("guest", "billing")
)
SETTINGS = 'redact = ["header:card", "json:/card"], hash = ["json:/email"], key = { from_secret = "key" }'
CONFIG = USERS + '[[secret]]\nname = "key"\nvalue_file = "key"\n' + interceptor("mask", SETTINGS, 'users = ["guest"]')
ORDER = {"card": "4111", "email": "ann@example.com", "sum": 7}
MASKED = {"card": "***", "email": hmac.new(KEY.encode(), b"ann@example.com", "sha256").hexdigest(), "sum": 7}
AS_BILLING = ("--user", "billing", "--password", "billing")


@pytest.fixture
def amqp(sluice: Sluice) -> Amqp:
    (sluice.folder / "key").write_text(KEY + "\n")
    return Amqp(sluice.start(CONFIG))


def send(amqp: Amqp, key: str, exchange: str = "") -> None:
    amqp.send(key, json.dumps(ORDER), exchange, headers={"card": "4111"})


def assert_masked(body: str | bytes, headers: dict[str, object]) -> None:
    assert (json.loads(body), headers["card"]) == (MASKED, "***")
    assert "4111" not in repr(headers)


def test_a_get_a_dead_letter_and_a_stream_are_masked_and_another_user_gets_all(sluice: Sluice, amqp: Amqp) -> None:
    amqp.declare("log", queue_type="stream")
    amqp.declare("dead", "dead")
    amqp.declare("copy", "dead")
    send(amqp, amqp.declare("orders", dead_letter_exchange="amq.topic", dead_letter_routing_key="dead"))
    send(amqp, "log")
    sluice.crash()
    amqp = Amqp(sluice)
    got = api(sluice, "queues/%2F/orders/get", {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"})[0]
    assert_masked(got["payload"], got["properties"]["headers"])
    method, properties, body = amqp.channel.basic_get("orders")
    assert_masked(body, properties.headers)
    amqp.channel.basic_reject(method.delivery_tag, requeue=False)
    for queue, arguments in ("dead", {}), ("log", {"stream_offset": "first"}):
        amqp.subscribe(queue, **arguments)
        _, properties, body = amqp.take()
        assert_masked(body, properties.headers)

    assert "only masked messages" in run(sluice, "peek", "copy").stderr
    assert "only masked messages" in run(sluice, "plugin", "run", "dedup", "--from-queue", "copy").stderr
    assert json.loads(must(sluice, "receive", "copy", *AS_BILLING)) == ORDER
    assert KEY not in sluice.log() + json.dumps(api(sluice, "sluice/v1/interceptors/%2F/mask"))


def test_stomp_and_mqtt_are_masked_with_retained_messages(sluice: Sluice, amqp: Amqp) -> None:
    stomp, mqtt = Stomp(sluice).subscribe("/topic/orders"), Mqtt(sluice).subscribe("orders")
    Mqtt(sluice).send("orders", json.dumps(ORDER), retain=True, UserProperty=[("card", "4111"), ("card", "4111")])
    frame = stomp.take()
    assert_masked(frame.body, frame.headers)
    for message in mqtt.take(), Mqtt(sluice).subscribe("orders").take():
        assert (json.loads(message.payload), message.properties.UserProperty) == (MASKED, [("card", "***")])


def test_amqp_1_0_keeps_no_copy_of_a_masked_header(sluice: Sluice, amqp: Amqp) -> None:
    connection = BlockingConnection(f"127.0.0.1:{sluice.port('amqp')}", user="guest", password="guest")
    sender = connection.create_sender("/queues/" + amqp.declare("orders"))
    for _ in range(2):
        # A header cannot say that it was a symbol, so the broker keeps the original beside it.
        sender.send(Message(json.dumps(ORDER), properties={"card": symbol("4111")}))
    _, properties, body = amqp.channel.basic_get("orders", auto_ack=True)
    assert_masked(body, properties.headers)
    message = connection.create_receiver("/queues/orders").receive()
    assert_masked(message.body, message.properties)
    connection.close()


def test_nothing_selects_by_a_masked_header(sluice: Sluice, amqp: Amqp) -> None:
    amqp.declare("orders")
    for destination in "/queue/orders", "/topic/orders":
        assert "is masked" in Stomp(sluice).refusal("SUBSCRIBE", id="1", destination=destination, selector="card > '4'")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="is masked"):
        amqp.channel.queue_bind("orders", "amq.headers", arguments={"card": "4111"})


def test_a_row_counts_at_once_and_a_bad_one_stops_deliveries_until_it_goes(sluice: Sluice, amqp: Amqp) -> None:
    must(sluice, "plugin", "table", "set", "mask", "fields", "sum")
    amqp.subscribe(amqp.declare("orders"))
    send(amqp, "orders")
    assert amqp.drain("orders") == []
    must(sluice, "plugin", "table", "set", "mask", "fields", "json:/sum")
    must(sluice, "plugin", "table", "delete", "mask", "fields", "sum")
    assert json.loads(amqp.take()[2]) == {**MASKED, "sum": "***"}


def test_the_most_rows_and_a_large_body_are_within_the_default_fuel(sluice: Sluice, amqp: Amqp) -> None:
    rows = "".join(f"json:/customer/field-{number}\nheader:field-{number}\thash\n" for number in range(128))
    must(sluice, "plugin", "table", "load", "mask", "fields", "-", given=rows)
    send(amqp, amqp.declare("orders"))
    amqp.send("orders", json.dumps([ORDER] * 2000))
    assert [json.loads(body) for body in amqp.drain("orders")] == [MASKED, [MASKED] * 2000]
