"""Who hangs up, and which ways of leaving count as an attempt at the jobs in hand."""

import select
from collections.abc import Callable

import pytest
from harness import Sluice, interceptor, wait_for
from pika import spec

from .checks import connect
from .client import Channel, Closed


def test_a_client_that_closes_is_the_one_to_hang_up_but_not_for_ever(sluice: Sluice) -> None:
    connection = connect(sluice.start()).connection
    assert connection.control.call(spec.Connection.Close(200, "", 0, 0)) == spec.Connection.CloseOk()
    assert select.select([connection.socket], [], [], 0.3)[0] == []
    assert connection.reader.read() == b""


def closes(worker: Channel) -> None:
    worker.connection.close()


def closes_its_channel(worker: Channel) -> None:
    worker.close()


def drops(worker: Channel) -> None:
    worker.connection.drop()


def reports_an_error(worker: Channel) -> None:
    worker.connection.control.call(spec.Connection.Close(541, "out of memory", 0, 0))


def breaks_its_channel(worker: Channel) -> None:
    with pytest.raises(Closed, match="406.*not transactional"):
        worker.call(spec.Tx.Commit())


def breaks_its_connection(worker: Channel) -> None:
    with pytest.raises(Closed, match="540.*active=false"):
        worker.call(spec.Channel.Flow(False))


@pytest.mark.parametrize(
    ("leave", "ends_in"),
    [
        (closes, "jobs"),
        (closes_its_channel, "jobs"),
        (drops, "dead"),
        (reports_an_error, "dead"),
        (breaks_its_channel, "dead"),
        (breaks_its_connection, "dead"),
    ],
)
def test_only_a_failure_spends_an_attempt(sluice: Sluice, leave: Callable[[Channel], None], ends_in: str) -> None:
    channel = connect(sluice.start(interceptor("retry", "attempts = 1", 'queues = ["jobs"]')))
    channel.queue(name="dead")
    channel.fill(channel.queue({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}, "jobs"), "job")
    worker = connect(sluice)
    worker.consume("jobs")
    worker.delivery()
    leave(worker)
    assert wait_for("the job", lambda: [name for name in ("jobs", "dead") if channel.depth(name)]) == [ends_in]
