"""Tables of PostgreSQL and MariaDB as sources."""

import json

import pytest
from command.tools import bodies, browse
from harness import wait_for
from released.nodes import Node

from .servers import ESCAPED_PASSWORD, Database
from .tools import at, bridge, depth, numbers, parked, queue, receive, status, take, unique, wait_for_error, wait_until


def outbox(database: Database, more: str = "") -> str:
    table = unique()
    database(f"create table {table} (id {database.serial} primary key, body text{more})")
    return table


def start(
    near: Node, database: Database, table: str, more: str = "", target: str = 'queue = "jobs"', config: str = ""
) -> None:
    near.start(config + bridge(f"url = \"{database.url()}\", table = '{table}'{more}", target))


def wait_until_empty(database: Database, table: str) -> None:
    wait_for("an empty table", lambda: database(f"select count(*) from {table}") == "0")


def test_a_row_that_commits_late_is_neither_skipped_nor_waited_for(near: Node, database: Database) -> None:
    table, slow = outbox(database), database.session()
    assert slow.stdin and slow.stdout
    slow.stdin.write(f"begin; insert into {table} (body) values ('slow'); select 'open';\n")
    assert slow.stdout.readline() == "open\n"
    start(near, database, table)
    for body in "quick", "next":
        database(f"insert into {table} (body) values ('{body}')")
        assert take(near.amqp_url(), "jobs", 1) == [body]
        wait_until_empty(database, table)
    slow.communicate("commit;\n")
    assert take(near.amqp_url(), "jobs", 1) == ["slow"]


def test_columns_give_the_routing_key_headers_and_properties(near: Node, database: Database) -> None:
    table = outbox(database, ", routing_key text, headers json, event text")
    rows = """('Åsa 🦀', 'a.b', '{"n": 7}', 'e1'), (null, 'c', null, null)"""
    database(f"insert into {table} (body, routing_key, headers, event) values {rows}")
    binding = queue("jobs") + '[[binding]]\nexchange = "amq.fanout"\nqueue = "jobs"\n'
    start(near, database, table, ', columns = { message_id = "event" }', 'exchange = "amq.fanout"', binding)
    (method, properties, body), (_, _, empty) = receive(near.amqp_url(), "jobs", 2)
    assert (method.routing_key, properties.headers, body.decode(), empty) == ("a.b", {"n": 7}, "Åsa 🦀", b"")
    assert (properties.message_id, properties.delivery_mode, status(near)["promise"]) == ("e1", 2, "exactly-once")


def test_names_and_ids_are_never_sql(near: Node, database: Database) -> None:
    table = unique() + '"`; drop table x -- ?'
    quoted, ids = '"' + table.replace('"', '""') + '"', ["a'b", 'c"d', "e\\", "{f,g}", "NULL", "ü", *numbers(0, 30)]
    database(f'create table {quoted} ("the "" key" varchar(40) primary key, "select" int)')
    database(f"insert into {quoted} values " + ",".join("('" + key.replace("'", "''") + "', 1)" for key in ids))
    start(near, database, table, """, columns = { id = 'the " key' }""")
    rows = [json.loads(body) for body in take(near.amqp_url(), "jobs", len(ids))]
    assert sorted(rows, key=str) == sorted(({'the " key': key, "select": 1} for key in ids), key=str)
    wait_until_empty(database, quoted)
    assert depth(near, "jobs") == 0


def test_bytes_may_be_the_key_and_the_body(near: Node, database: Database) -> None:
    table, spell = unique(), "'\\x{}'" if database.scheme == "postgres" else "x'{}'"
    database(f"create table {table} (id {database.binary} primary key, body {database.binary})")
    database(
        f"insert into {table} values "
        + ",".join(f"({spell}, {spell})".format(*[f"ff00{n:02x}"] * 2) for n in range(30))
    )
    start(near, database, f"{'public' if database.scheme == 'postgres' else 'app'}.{table}")
    assert [body for _, _, body in receive(near.amqp_url(), "jobs", 30)] == [bytes([255, 0, n]) for n in range(30)]
    wait_until_empty(database, table)


def test_jobs_are_chosen_and_marked_and_can_be_made_due_again(near: Node, database: Database) -> None:
    table = outbox(database, ", state varchar(10)")
    database(f"insert into {table} (body, state) values ('a', 'new'), ('b', 'draft'), ('c', 'again')")
    start(near, database, table, """, where = "state = 'new' or state = 'again'", set = "state = 'queued'" """)
    assert take(near.amqp_url(), "jobs", 2) == ["a", "c"]
    wait_for("the marks", lambda: database(f"select state from {table} order by id") == "queued\ndraft\nqueued")
    database(f"update {table} set state = 'new' where body = 'a'")
    assert take(near.amqp_url(), "jobs", 1) == ["a"]


def test_a_mark_that_leaves_a_row_chosen_sends_it_only_once(near: Node, database: Database) -> None:
    table = outbox(database, ", tries int")
    database(f"insert into {table} (body, tries) values ('a', 0)")
    start(near, database, table, ', where = "tries < 100", set = "tries = tries + 1"')
    wait_for_error(near, "still chosen by `where`")
    first = status(near)["last_error"]["at"]
    wait_for("another attempt", lambda: status(near)["last_error"]["at"] > first)
    assert (bodies(near, "jobs"), database(f"select tries from {table}")) == (["a"], "0")


def test_a_row_that_is_no_message_is_parked_whole(near: Node, database: Database) -> None:
    table = outbox(database, ", headers text")
    database(f"insert into {table} (body, headers) values ('bad', '[1'), ('good', '{{}}')")
    start(near, database, table)
    wait_until_empty(database, table)
    assert bodies(near, "jobs") == ["good"] and "not a JSON object" in parked(near)["bad"]
    assert browse(near, "sluice.failed")[0]["properties"]["headers"]["x-sluice-row"] == {"id": "1", "headers": "[1"}


def test_rows_wait_in_the_table_while_the_queue_is_full(near: Node, database: Database) -> None:
    table = outbox(database)
    database(f"insert into {table} (body) values " + ",".join(f"('{n}')" for n in range(200)))
    start(near, database, table, config=queue("jobs", '"x-max-length" = 10, "x-overflow" = "reject-publish"'))
    wait_for_error(near, "full")
    wait_until(near, backlog=190)
    assert take(near.amqp_url(), "jobs", 200) == numbers(0, 200)


@pytest.mark.parametrize(
    ("columns", "error"),
    [
        ("id int not null, body text", "must be the primary key"),
        ("id int, n int, body text, primary key (id, n)", "must be the primary key"),
        ("n int primary key, body text", 'no column "id"'),
    ],
)
def test_a_table_without_a_key_is_left_alone(near: Node, database: Database, columns: str, error: str) -> None:
    database(f"create table {(table := unique())} ({columns})")
    start(near, database, table)
    wait_for_error(near, error)


def test_a_wrong_password_is_not_shown_and_tls_is_verified(near: Node, database: Database) -> None:
    table = outbox(database)
    database(f"insert into {table} (body) values ('a')")
    near.start(bridge(at(database.url().replace(ESCAPED_PASSWORD, "s3cret-wrong"), table, "table"), 'queue = "jobs"'))
    wait_for_error(near, "app")
    secure = at(database.url(host="localhost") + "?sslmode=require", table, "table")
    assert near.reload(bridge(secure, 'queue = "jobs"'))
    wait_for_error(near, "UnknownIssuer")
    assert near.reload(bridge(f'{secure}, ca_file = "{database.folder}/ca.pem"', 'queue = "jobs"'))
    assert take(near.amqp_url(), "jobs", 1) == ["a"]
    assert "s3cret" not in near.log() + str(status(near))
