"""What the console's tests set up around a broker."""

from collections.abc import Iterable
from typing import Any

import pika
from command.tools import api
from harness import Sluice

from .browser import Browser

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
JOBS = '[[queue]]\nname = "jobs"\n'


def send(sluice: Sluice, messages: Iterable[tuple[str, dict[str, Any]]], exchange: str = "", key: str = "jobs") -> None:
    """Publishes bodies with their headers, and waits until the broker has handled them."""
    with pika.BlockingConnection(pika.URLParameters(sluice.amqp_url())) as connection:
        channel = connection.channel()
        for body, headers in messages:
            channel.basic_publish(exchange, key, body.encode(), pika.BasicProperties(headers=headers))
        channel.exchange_declare("amq.direct", passive=True)


def add_user(sluice: Sluice, name: str, tag: str, vhost: str = "%2F", read: str = ".*") -> None:
    """Their name is their password too."""
    api(sluice, "PUT", f"users/{name}", {"password": name, "tags": [tag]})
    api(sluice, "PUT", f"permissions/{vhost}/{name}", {"configure": "", "write": "", "read": read})


def visit(browser: Browser, sluice: Sluice, page: str, user: str = "guest") -> None:
    """Logs in at a page of the vhost `/`."""
    browser.log_in(f"{sluice.http_url()}/#/%2F/{page}", user, user)
