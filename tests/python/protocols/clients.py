"""Real clients, each behind a blocking `send`, `subscribe` and `take`."""

import base64
import itertools
import json
import queue
import urllib.request
from typing import Any

import paho.mqtt.client as paho
import pika
import stomp
from harness import DEADLINE_SECONDS, Sluice, wait_for
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.subscribeoptions import SubscribeOptions

from .raw import properties

WEBSOCKETS = '[listen]\nstomp_ws = "127.0.0.1:0"\nmqtt_ws = "127.0.0.1:0"\n'


def take(inbox: queue.Queue) -> Any:
    return inbox.get(timeout=DEADLINE_SECONDS)


def api(sluice: Sluice, path: str, body: Any = None) -> Any:
    """A GET, or with a body a POST."""
    login = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
    login["Content-Type"] = "application/json"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"{sluice.http_url()}/api/{path}", body and json.dumps(body).encode(), login)
    with direct.open(request) as response:
        return json.loads(response.read() or "null")


def queue_names(sluice: Sluice) -> list[str]:
    return [found["name"] for found in api(sluice, "queues") if found["name"] != "sluice.failed"]


class Amqp:
    def __init__(self, sluice: Sluice) -> None:
        self.connection = pika.BlockingConnection(pika.URLParameters(sluice.amqp_url() + "?heartbeat=0"))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()
        self.inbox: list[Any] = []

    def declare(self, name: str, topic: str = "", **arguments: Any) -> str:
        """An argument `max_length` stands for `x-max-length`."""
        self.channel.queue_declare(name, durable=True, arguments=dashed(arguments))
        if topic:
            self.channel.queue_bind(name, "amq.topic", topic)
        return name

    def send(self, key: str, body: str | bytes, exchange: str = "", **values: Any) -> None:
        self.channel.basic_publish(exchange, key, body, pika.BasicProperties(**{"delivery_mode": 2, **values}))

    def subscribe(self, name: str, prefetch: int = 100, **arguments: Any) -> None:
        self.channel.basic_qos(prefetch_count=prefetch)
        self.channel.basic_consume(name, lambda _, *delivery: self.inbox.append(delivery), arguments=dashed(arguments))

    def take(self) -> Any:
        """The next delivery's method, properties and body. It is not acked."""
        wait_for("a delivery", lambda: self.inbox or self.connection.process_data_events() or self.inbox)
        return self.inbox.pop(0)

    def bodies(self, count: int) -> list[str]:
        """Takes and acks so many."""
        deliveries = [self.take() for _ in range(count)]
        for method, _, _ in deliveries:
            self.channel.basic_ack(method.delivery_tag)
        return [body.decode() for _, _, body in deliveries]

    def drain(self, name: str) -> list[str]:
        deliveries = iter(lambda: self.channel.basic_get(name, auto_ack=True)[2], None)
        return [body.decode() for body in deliveries]

    def depth(self, name: str) -> int | None:
        """`None` if there is no such queue. It must not be another connection's exclusive one."""
        try:
            with self.connection.channel() as channel:
                return channel.queue_declare(name, passive=True).method.message_count
        except pika.exceptions.ChannelClosedByBroker as error:
            assert error.reply_code == 404
            return None


def dashed(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"x-" + name.replace("_", "-"): value for name, value in arguments.items()}


class Stomp(stomp.ConnectionListener):
    """A keyword `prefetch_count` stands for the header `prefetch-count`."""

    def __init__(self, sluice: Sluice, kind: Any = stomp.Connection12, listener: str = "stomp", **headers: str) -> None:
        self.inbox, self.answers, self.receipts = queue.Queue(), queue.Queue(), itertools.count()
        address = [("127.0.0.1", sluice.port(listener))]
        self.link = kind(address)
        if listener.endswith("_tls"):
            self.link.set_ssl(address, ca_certs=str(sluice.folder / "certificate.pem"))
        self.link.set_listener("", self)
        self.link.connect("guest", "guest", wait=True, headers=self.headers(headers))

    def on_message(self, frame: Any) -> None:
        self.inbox.put(frame)

    def on_receipt(self, frame: Any) -> None:
        self.answers.put(frame)

    on_error = on_receipt

    @staticmethod
    def headers(keywords: dict[str, Any]) -> dict[str, str]:
        return {name.replace("_", "-"): str(value) for name, value in keywords.items()}

    def answer(self, command: str, body: str = "", **headers: Any) -> Any:
        """Sends a frame, and returns its RECEIPT or ERROR."""
        receipt = str(next(self.receipts))
        self.link.send_frame(command, self.headers({**headers, "receipt": receipt}), body)
        frame = take(self.answers)
        assert frame.headers.get("receipt-id") == receipt, frame.headers
        return frame

    def call(self, command: str, body: str = "", **headers: Any) -> None:
        frame = self.answer(command, body, **headers)
        assert frame.cmd == "RECEIPT", frame.body

    def refusal(self, command: str, body: str = "", **headers: Any) -> str:
        frame = self.answer(command, body, **headers)
        assert frame.cmd == "ERROR"
        return frame.body

    def send(self, destination: str, *bodies: str, **headers: Any) -> None:
        for body in bodies:
            self.call("SEND", body, destination=destination, **headers)

    def subscribe(self, destination: str, **headers: Any) -> "Stomp":
        self.call("SUBSCRIBE", destination=destination, **{"id": "1", **headers})
        return self

    def settle(self, frame: Any, command: str = "ACK", **headers: Any) -> None:
        self.call(command, id=frame.headers["ack"], **headers)

    def take(self) -> Any:
        return take(self.inbox)

    def bodies(self, count: int) -> list[str]:
        return [self.take().body for _ in range(count)]

    def close(self) -> None:
        self.call("DISCONNECT")


class Mqtt:
    """With an `expiry` it resumes its session. It never reconnects by itself."""

    def __init__(
        self,
        sluice: Sluice,
        name: str = "",
        version: Any = paho.MQTTv5,
        listener: str = "mqtt",
        expiry: int = 0,
        user: tuple[str, str] = ("guest", "guest"),
        will: dict[str, Any] | None = None,
        manual_ack: bool = False,
        **connect: Any,
    ) -> None:
        self.inbox, self.answers, self.endings = queue.Queue(), queue.Queue(), queue.Queue()
        self.is_v5 = version == paho.MQTTv5
        self.link = link = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if self.is_v5 else not expiry,
            protocol=version,
            transport="websockets" if "_ws" in listener else "tcp",
            reconnect_on_failure=False,
            manual_ack=manual_ack,
        )
        link.username_pw_set(*user)
        if listener.endswith(("_tls", "_wss")):
            link.tls_set(str(sluice.folder / "certificate.pem"))
        if will:
            link.will_set(**will)
        link.on_message = lambda _link, _data, message: self.inbox.put(message)
        link.on_connect = lambda _link, _data, flags, reason, _properties: self.answers.put((flags, reason))
        link.on_disconnect = lambda _link, _data, _flags, reason, _properties: self.endings.put(reason)
        link.on_publish = link.on_subscribe = link.on_unsubscribe = lambda *ack: self.answers.put(ack[3])
        options = {"clean_start": connect.pop("clean_start", not expiry)}
        options["properties"] = properties(PacketTypes.CONNECT, SessionExpiryInterval=expiry, **connect)
        link.connect("127.0.0.1", sluice.port(listener), **(options if self.is_v5 else {}))
        link.loop_start()
        flags, self.reason = take(self.answers)
        self.resumed = flags.session_present

    def reconnect(self, sluice: Sluice) -> None:
        """After a crash, with the client's half of the session intact."""
        take(self.endings)
        self.link.loop_stop()
        self.link.connect("127.0.0.1", sluice.port("mqtt"))
        self.link.loop_start()

    def publish(self, topic: str, body: str | bytes, qos: int = 1, retain: bool = False, **values: Any) -> Any:
        """Returns the acknowledgement's reason code."""
        self.link.publish(topic, body, qos, retain, properties(**values) if values else None)
        return take(self.answers)

    def send(self, topic: str, *bodies: str | bytes, **options: Any) -> None:
        for body in bodies:
            assert self.publish(topic, body, **options) == "Success"

    def ask_for(self, topic: str, qos: int = 1, identifier: int = 0, **options: Any) -> Any:
        """Returns the SUBACK's reason code."""
        if self.is_v5:
            extra = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=identifier) if identifier else None
            self.link.subscribe(topic, options=SubscribeOptions(qos, **options), properties=extra)
        else:
            self.link.subscribe(topic, qos)
        return take(self.answers)[0]

    def subscribe(self, topic: str, qos: int = 1, **options: Any) -> "Mqtt":
        assert self.ask_for(topic, qos, **options).value == qos
        return self

    def unsubscribe(self, topic: str) -> None:
        self.link.unsubscribe(topic)
        take(self.answers)

    def take(self) -> Any:
        return take(self.inbox)

    def bodies(self, count: int) -> list[str]:
        return [self.take().payload.decode() for _ in range(count)]

    def close(self, **values: Any) -> None:
        self.link.disconnect(properties=properties(PacketTypes.DISCONNECT, **values) if values else None)
        self.link.loop_stop()

    def vanish(self) -> None:
        """Drops the connection without a DISCONNECT."""
        self.link.socket().shutdown(2)
        self.link.loop_stop()
