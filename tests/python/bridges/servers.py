"""Real PostgreSQL, MariaDB, Mosquitto and ActiveMQ, each on free loopback ports, which it keeps through restarts."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from amqp.test_tls import issue
from harness import DEADLINE_SECONDS, REPOSITORY, free_port, wait_for

PASSWORD = "s3cret/#?@x"
ESCAPED_PASSWORD = "s3cret%2F%23%3F%40x"


def program(name: str) -> str:
    found = shutil.which(name)
    assert found, f"{name} is missing: run `. tests/setup.sh; need_far_sides` first, as tests/run does"
    return found


def certify(folder: Path) -> None:
    issue(folder, "ca")
    issue(folder, "localhost", "subjectAltName=DNS:localhost")


class Server:
    crash_signal = signal.SIGKILL
    owner: str | None = None

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.process: subprocess.Popen[bytes] | None = None

    def command(self) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("w") as output:
            process = subprocess.Popen(self.command(), cwd=self.folder, stdout=output, stderr=output, user=self.owner)
        self.process = process
        wait_for(type(self).__name__, lambda: process.poll() is not None or self.is_ready())
        assert process.poll() is None, log.read_text()[-2000:]

    def kill(self) -> None:
        process, self.process = self.process, None
        if process:
            process.send_signal(self.crash_signal)
            process.wait(DEADLINE_SECONDS)

    @contextmanager
    def running(self) -> Iterator[Any]:
        try:
            self.start()
            yield self
        finally:
            self.kill()


class Database(Server):
    """The user `app` has the password above, and owns the database `app`."""

    scheme: str
    serial: str
    """The type of a key that counts by itself."""
    binary: str

    def client(self) -> list[str]:
        raise NotImplementedError

    def __call__(self, sql: str) -> str:
        ran = subprocess.run(self.client(), input=sql, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def is_ready(self) -> bool:
        return subprocess.run(self.client(), input=b"select 1;", capture_output=True).returncode == 0

    def session(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(self.client(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def url(self, port: int | None = None, host: str = "127.0.0.1") -> str:
        return f"{self.scheme}://app:{ESCAPED_PASSWORD}@{host}:{port or self.port}/app"


class Postgres(Database):
    scheme, serial, binary = "postgres", "bigserial", "bytea"
    # It ends every process at once, and the next start recovers as after a crash.
    crash_signal = signal.SIGQUIT
    owner = "nobody" if os.geteuid() == 0 else None

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        certify(folder)
        (folder / "password").write_text(PASSWORD)
        for path in [folder, *folder.iterdir()] if self.owner else []:
            shutil.chown(path, self.owner)
        as_owner: dict[str, Any] = {"cwd": folder, "user": self.owner, "check": True, "capture_output": True}
        options = "--auth-local=trust --auth-host=scram-sha-256 -U app --pwfile=password -E UTF8 --no-locale -N data"
        subprocess.run([program("initdb"), *options.split()], **as_owner)
        single = [program("postgres"), "--single", "-F", "-D", "data", "postgres"]
        subprocess.run(single, input=b"create database app", **as_owner)

    def command(self) -> list[str]:
        tls = f"--ssl=on --ssl_cert_file={self.folder}/localhost.pem --ssl_key_file={self.folder}/localhost.key"
        return [program("postgres"), *f"-D data -k {self.folder} -h 127.0.0.1 -p {self.port} {tls}".split()]

    def client(self) -> list[str]:
        return [program("psql"), *f"-XqAt -v ON_ERROR_STOP=1 -h {self.folder} -p {self.port} -U app app".split()]


class MariaDb(Database):
    scheme, serial, binary = "mysql", "bigint auto_increment", "varbinary(16)"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        certify(folder)
        self.options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        self.options += ["--innodb-log-file-size=8M", "--character-set-server=utf8mb4"]
        install = [program("mariadb-install-db"), *self.options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
        setup = f"create user if not exists app identified by '{PASSWORD}';\ngrant all on app.* to app;\n"
        (folder / "setup.sql").write_text("create database if not exists app;\n" + setup)

    def command(self) -> list[str]:
        own = f"--socket={self.folder}/socket --port={self.port} --bind-address=127.0.0.1 --skip-name-resolve"
        own += f" --ssl-cert={self.folder}/localhost.pem --ssl-key={self.folder}/localhost.key"
        return [program("mariadbd"), *self.options, *own.split(), f"--init-file={self.folder}/setup.sql"]

    def client(self) -> list[str]:
        options = f"--no-defaults -Nn -u root -S {self.folder}/socket --default-character-set=utf8mb4"
        return [
            program("mariadb"),
            *options.split(),
            "--init-command=set sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'",
            "app",
        ]


class Mosquitto(Server):
    # It writes to its disk only now and then, and when it stops. A kill would lose what it has acknowledged.
    crash_signal = signal.SIGTERM

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        certify(folder)
        self.tls_port = free_port()
        settings = [f"user {getpass.getuser()}", "allow_anonymous true", "persistence true", "max_queued_messages 0"]
        settings += ["set_tcp_nodelay true", f"listener {self.tls_port} 127.0.0.1", "certfile localhost.pem"]
        settings += ["keyfile localhost.key", f"listener {self.port} 127.0.0.1"]
        (folder / "mosquitto.conf").write_text("\n".join([*settings, ""]))

    def command(self) -> list[str]:
        return [program("mosquitto"), "-c", "mosquitto.conf"]

    def url(self, port: int | None = None) -> str:
        return f"mqtt://127.0.0.1:{port or self.port}"


class ActiveMq(Server):
    JARS = ("activemq-stomp", "xstream", "jettison", "xpp3")

    def command(self) -> list[str]:
        assert "CLASSPATH" in os.environ, "run `. tests/setup.sh; need_java` first, as tests/run does"
        path = ":".join([os.environ["CLASSPATH"], *(f"/usr/share/java/{jar}.jar" for jar in self.JARS)])
        java = [program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-cp", path]
        return [*java, str(REPOSITORY / "tests/bench/java/ActiveMq.java"), str(self.folder), self.url()]

    def url(self, port: int | None = None) -> str:
        return f"stomp://127.0.0.1:{port or self.port}"
