"""A real SOAP client at an endpoint, and a SOAP service behind a bridge."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
import zeep
from command.tools import api, bodies
from harness import Sluice, interceptor, wait_for
from protocols.clients import Amqp

from .web import SOAP_1_1, SOAP_1_2, Service, call, envelope, serving

WSDL = (Path(__file__).parent / "quotes.wsdl").read_text()
QUOTES = '[[endpoint]]\nname = "quotes"\nto = { queue = "quotes" }\nreply = true\nwsdl = "quotes.wsdl"\n'
PRICE = '<price xmlns="urn:quotes">3</price>'
FAULTS = {
    "Old": "<s:Fault><faultcode>s:Client</faultcode><faultstring>sold out</faultstring></s:Fault>",
    "New": "<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>"
    "<s:Reason><s:Text>sold out</s:Text></s:Reason></s:Fault>",
}
NAMESPACES = {"Old": SOAP_1_1, "New": SOAP_1_2}
TYPES = {"Old": "text/xml", "New": "application/soap+xml"}
both_versions = pytest.mark.parametrize("port", NAMESPACES)


@pytest.fixture(autouse=True)
def wsdl(sluice: Sluice) -> None:
    """As an editor on Windows saves it."""
    (sluice.folder / "quotes.wsdl").write_text(WSDL, encoding="utf-8-sig", newline="\r\n")


@pytest.fixture
def service() -> Iterator[Service]:
    with serving() as service:
        yield service


def connect(sluice: Sluice, port: str) -> Any:
    transport = zeep.Transport()
    transport.session.auth, transport.session.trust_env = ("guest", "guest"), False
    return zeep.Client(f"{sluice.http_url()}/in/quotes?wsdl", transport=transport, port_name=port)


def fault_of(client: Any) -> tuple[str, str, str]:
    """Its code, the status in its detail, and its text."""
    with pytest.raises(zeep.exceptions.Fault) as raised:
        client.service.Ask("tea")
    return raised.value.code.split(":")[1], raised.value.detail[0].text, raised.value.message


def test_the_wsdl_changes_only_where_an_address_is_a_placeholder(sluice: Sluice) -> None:
    url = sluice.start(QUOTES).http_url() + "/in/quotes"
    expected = WSDL.replace("REPLACE_WITH_ACTUAL_URL", url).replace('location=""', f'location="{url}"')
    assert call(sluice, "/in/quotes?WSDL", method="GET").body.decode() == expected.replace("\n", "\r\n")
    assert call(sluice, "/in/quotes?wsdl", login="", method="GET").status == 401


@both_versions
def test_a_soap_client_gets_a_consumers_reply(sluice: Sluice, port: str) -> None:
    amqp = Amqp(sluice.start(QUOTES))
    amqp.subscribe("quotes")
    with ThreadPoolExecutor() as pool:
        price = pool.submit(connect(sluice, port).service.Ask, "tea")
        _, asked, body = amqp.take()
        amqp.send(asked.reply_to, envelope(NAMESPACES[port], PRICE), correlation_id=asked.correlation_id)
    assert price.result() == 3 and b">tea<" in body and asked.headers["SOAPAction"] == '"urn:quotes:ask"'


@both_versions
def test_a_soap_client_gets_each_error_as_a_fault(sluice: Sluice, port: str) -> None:
    client = connect(sluice.start(QUOTES + 'timeout = "100ms"\n'), port)
    caller, broker = {"Old": ("Client", "Server"), "New": ("Sender", "Receiver")}[port]
    assert fault_of(client)[:2] == (broker, "504")
    assert sluice.reload(QUOTES + interceptor("schema", 'schema = { type = "object" }'))
    code, status, text = fault_of(client)
    assert (code, status) == (caller, "422") and "schema" in text
    # With no header that says so, the envelope tells the version.
    answer = call(sluice, "/in/quotes", envelope(NAMESPACES[port], "<a/>"))
    assert answer.status == {"Old": 500, "New": 400}[port] and answer.headers["Content-Type"].startswith(TYPES[port])
    api(sluice, "POST", "sluice/v1/endpoints/quotes/pause")
    assert fault_of(client) == (broker, "503", "endpoint 'quotes' is paused")
    client.transport.session.auth = ("guest", "wrong")
    assert fault_of(client)[:2] == (caller, "401")
    assert "no endpoint &apos;&lt;\ufffd&apos;" in call(sluice, "/in/%3C%01", SOAPAction="").body.decode()


@both_versions
def test_a_soap_service_consumes_a_queue_and_its_fault_is_a_reply(sluice: Sluice, service: Service, port: str) -> None:
    def answer(post: Any) -> Any:
        status, inside = (200, PRICE) if b">tea<" in post.body else (500, FAULTS[port])
        return status, {"Content-Type": TYPES[port]}, envelope(NAMESPACES[port], inside)

    service.answer = answer
    sluice.start(QUOTES + f'[[bridge]]\nname = "b"\nfrom = {{ queue = "quotes" }}\nto = {{ url = "{service.url}" }}\n')
    client = connect(sluice, port)
    with pytest.raises(zeep.exceptions.Fault, match="sold out"):
        client.service.Ask("coffee")
    assert client.service.Ask("tea") == 3
    assert [post.headers["SOAPAction"] for post in service.posts] == ['"urn:quotes:ask"'] * 2
    assert service.posts[0].headers["Content-Type"].startswith(TYPES[port])

    Amqp(sluice).send("quotes", "nobody waits")
    assert wait_for("the parked message", lambda: bodies(sluice, "sluice.failed")) == ["nobody waits"]
    assert len(service.posts) == 3
