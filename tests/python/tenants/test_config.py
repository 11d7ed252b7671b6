"""What the config file lists of tenants, and what an edit of it may not do."""

import subprocess

from command.tools import api, must, run
from harness import BINARY, DEADLINE_SECONDS, Sluice

from .tools import confirming, connect, connection_refusal, refusal

GUEST = '[[user]]\nname = "guest"\npassword = "guest"\ntags = ["administrator"]\n'
ANN = """
[[permission]]
user = "ann"
vhost = "shop"
configure = ".*"
write = ".*"
[[user]]
name = "ann"
password = "ann"
"""
RESTRICTIONS = r"""limits = { connections = 1, channels = 9 }
[[vhost]]
name = "shop"
limits = { queues = 1, disk = "1GiB" }
[[topic_permission]]
user = "ann"
vhost = "shop"
write = '^{username}\.'
[[operator_policy]]
name = "cap"
vhost = "shop"
pattern = ""
definition = { max-length = 1 }
"""
LISTS = ("user-limits", "vhost-limits", "topic-permissions", "operator-policies")


def test_restrictions_come_and_go_with_the_file_and_only_with_it(sluice: Sluice) -> None:
    ann = connect(sluice.start(GUEST + ANN + RESTRICTIONS), "shop")
    assert "user connection limit (1)" in connection_refusal(lambda: connect(sluice, "shop"))
    ann.channel().queue_declare("one")
    assert "queue limit" in refusal(ann, lambda it: it.queue_declare("two"))
    assert "write access to topic" in refusal(ann, lambda it: it.basic_publish("amq.topic", "bob.a", ""))
    assert api(sluice, "GET", "queues/shop/one")["operator_policy"] == "cap"
    assert api(sluice, "GET", "vhost-limits")[0]["value"] == {"max-queues": 1, "max-disk-bytes": 1 << 30}

    for change in (
        "limits clear max-queues",
        "limits set max-channels 10 --of-user ann",
        "topic-permissions clear ann",
        "policies delete cap --operator",
    ):
        assert "is set in the config file" in run(sluice, *change.split(), "--vhost=shop").stderr
    must(sluice, "definitions", "import", "-", given=must(sluice, "definitions", "export"))

    assert not sluice.reload(GUEST + ANN + RESTRICTIONS.replace("max-length = 1", "max-age = '1D'"))
    assert "not an operator policy setting" in sluice.log()
    assert sluice.reload(GUEST + ANN + '[[vhost]]\nname = "shop"\n')
    assert [api(sluice, "GET", name) for name in LISTS] == [[]] * 4
    confirming(ann).basic_publish("amq.topic", "bob.a", "")
    connect(sluice, "shop").channel().queue_declare("two")


def test_no_edit_takes_the_last_administrator(sluice: Sluice) -> None:
    sluice.start(GUEST + ANN)
    demoted, locked_out = GUEST.replace("administrator", "monitoring"), GUEST.replace('password = "guest"\n', "")
    for edited in "", demoted, locked_out:
        sluice.config.write_text(edited + ANN)
        assert 'user "guest" is the last administrator' in run(sluice, "reload").stderr
    sluice.stop()
    serve = [BINARY, "serve", "--config", sluice.config]
    started = subprocess.run(serve, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    assert started.returncode == 1 and "last administrator" in started.stderr

    sluice.start(GUEST + ANN)
    must(sluice, "users", "add", "root", "--tags=administrator", given="secret")
    assert sluice.reload(ANN)
    assert "guest" not in must(sluice, "users", "--user=root", "--password=secret")
