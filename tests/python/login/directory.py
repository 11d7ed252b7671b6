"""A real OpenLDAP, from Debian's slapd."""

import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from amqp.test_tls import issue
from harness import free_port, wait_for

BASE = "dc=example,dc=org"
PEOPLE, GROUPS, ROOT = f"ou=people,{BASE}", f"ou=groups,{BASE}", f"cn=root,{BASE}"
# A name with all that filters and DNs give a meaning to.
ODD, ODD_IN_DN = "o'neil, (j*)", r"o'neil\, (j*)"
# An empty password is let in as anonymous, as Active Directory does. Only those who log in may read.
SETTINGS = f"""
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload memberof
allow bind_anon_dn
database mdb
suffix "{BASE}"
rootdn "{ROOT}"
rootpw root
directory .
dbnosync
overlay memberof
access to attrs=userPassword by anonymous auth
access to * by users read by anonymous auth
"""
ACCOUNT = f'bind_dn = "uid=reader,{PEOPLE}"\nbind_password = "secret"\n'
SEARCH = f'{ACCOUNT}user_base = "{PEOPLE}"\n'
RIGHTS = f"""
[ldap.groups]
"CN=Ops, OU=Groups, {BASE}" = ["tag:administrator", "configure:*/*", "write:*/*/*", "read:*/*/*"]
"cn=apps,{GROUPS}" = ["tag:management", "configure:%2F/{{username}}.*"]
"cn=staff,{GROUPS}" = ["tag:monitoring"]
"""


def person(name: str, in_dn: str = "") -> str:
    attributes = f"objectClass: inetOrgPerson\nuid: {name}\ncn: somebody\nsn: somebody\nuserPassword: secret"
    return f"dn: uid={in_dn or name},{PEOPLE}\n{attributes}\n\n"


def group(name: str, *members: str) -> str:
    listed = "".join(f"member: {member}\n" for member in members)
    return f"dn: cn={name},{GROUPS}\nobjectClass: groupOfNames\ncn: {name}\n{listed}\n"


def entries() -> str:
    text = f"dn: {BASE}\nobjectClass: domain\ndc: example\n\n"
    text += "".join(f"dn: ou={unit},{BASE}\nobjectClass: organizationalUnit\n\n" for unit in ("people", "groups"))
    text += "".join(map(person, ["reader", "ann", "bob", "carl", "local", "guest"])) + person(ODD, ODD_IN_DN)
    text += group("ops", *(f"uid={name},{PEOPLE}" for name in ("ann", "local", "guest")))
    text += group("apps", *(f"uid={name},{PEOPLE}" for name in ("ann", "bob", ODD_IN_DN)))
    return text + group("staff", f"cn=apps,{GROUPS}")


class Directory:
    """Every password is `secret`. With TLS it takes StartTLS on `url`, and has `secure_url` too."""

    def __init__(self, folder: Path, has_tls: bool = True) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"ldap://127.0.0.1:{self.port}"
        self.secure_url = f"ldaps://127.0.0.1:{free_port()}" if has_tls else ""
        folder.mkdir(exist_ok=True)
        issue(folder, "ca")
        issue(folder, "ldap", "subjectAltName=IP:127.0.0.1")
        tls = "TLSCertificateFile ldap.pem\nTLSCertificateKeyFile ldap.key\n" if has_tls else ""
        (folder / "slapd.conf").write_text(tls + SETTINGS)
        self.start()
        self.change(entries())

    def start(self) -> None:
        command = ["slapd", "-d", "stats", "-f", "slapd.conf", "-h", f"{self.url} {self.secure_url}"]
        with (self.folder / "slapd.log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

        def has_settled() -> bool:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True
            return self.process.poll() is not None

        wait_for("slapd", has_settled)
        assert self.process.poll() is None, self.log()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        return (self.folder / "slapd.log").read_text()

    def change(self, ldif: str) -> None:
        command = ["ldapmodify", "-a", "-x", "-H", self.url, "-D", ROOT, "-w", "root"]
        subprocess.run(command, input=ldif, text=True, check=True, stdout=subprocess.DEVNULL)

    def config(self, lookup: str = SEARCH, url: str | list[str] = "") -> str:
        return (
            f'[ldap]\nurl = {url or self.url!r}\nca_file = "{self.folder}/ca.pem"\ntimeout = "30s"\n{lookup}\n{RIGHTS}'
        )
