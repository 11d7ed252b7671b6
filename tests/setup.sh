# shellcheck shell=bash
# Installs what the tests and the benchmark need. Sourced by their scripts, from the root of the checkout.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/sluice

step() { printf '\n== %s (at %ds)\n' "$*" "$SECONDS" >&2; }
have() { command -v "$1" >/dev/null; }
fail() { echo "error: $*" >&2 && exit 1; }

# Usage: from_conda FOLDER PACKAGE...
from_conda() {
    local prefix=$1
    shift
    [ -e "$prefix/conda-meta/history" ] && return
    have micromamba || fail "installing $* needs micromamba"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >&2
}

# Usage: from_debian PACKAGE...
from_debian() {
    have apt-get || fail "install these, and try again: $*"
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@" >&2
}

# Usage: from_pypi NAME REQUIREMENTS. Puts the environment first on PATH.
from_pypi() {
    local venv=$cache/venv-$1
    if ! cmp -s "$2" "$venv/requirements.txt"; then
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$2" >&2
        cp "$2" "$venv/requirements.txt"
    fi
    PATH=$venv/bin:$PATH
}

# Usage: from_npm FOLDER
from_npm() {
    local installed=$1/node_modules/installed-lock.json
    cmp -s "$1/package-lock.json" "$installed" && return
    have npm || from_debian npm
    (cd "$1" && npm ci --no-audit --no-fund >&2)
    cp "$1/package-lock.json" "$installed"
}

need_wasm_target() {
    local target=wasm32-unknown-unknown
    if [ -d "$(rustc --print target-libdir --target $target)" ]; then
        return
    elif have micromamba || [ -x "$cache/wasm-toolchain/bin/cargo" ]; then
        from_conda "$cache/wasm-toolchain" rust=1.96.0 "rust-std-$target=1.96.0"
    else
        rustup target add $target
    fi
}

# The console's linter and type checker, and axe.
need_console_tools() {
    from_npm tests/console
}

# OpenLDAP, and an OpenID provider.
need_identity_providers() {
    PATH=$PATH:/usr/sbin
    { have slapd && have ldapmodify; } || from_debian slapd ldap-utils
    from_npm tests/issuer
}

need_browser() {
    have chromedriver || from_debian chromium chromium-driver
    need_console_tools
}

# Qpid Proton is compiled as it is installed, and has TLS only if it finds OpenSSL.
need_proton_headers() {
    [ -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ] || from_debian python3-dev
    pkg-config --exists openssl 2>/dev/null || from_debian pkg-config libssl-dev
}

# Sets CLASSPATH to Debian's ActiveMQ, client and broker, to JUnit, and to Derby, an XA database.
need_java() {
    local jars=(
        activemq-{client,broker,kahadb-store,openwire-legacy,protobuf} hawtbuf slf4j-{api,nop}
        geronimo-{jms_1.1_spec,jta-1.2-spec,j2ee-management-1.1-spec} jackson-{core,databind,annotations}
        junit4 hamcrest derby
    ) jar is_whole=true
    CLASSPATH=
    for jar in "${jars[@]}"; do
        CLASSPATH+=${CLASSPATH:+:}/usr/share/java/$jar.jar
        [ -e "/usr/share/java/$jar.jar" ] || is_whole=false
    done
    { $is_whole && have javac; } || from_debian default-jdk-headless libactivemq-java libslf4j-java junit4 libderby-java
    export CLASSPATH
}

# Usage: compile_java FOLDER SOURCE... Any warning is an error, but for the missing files that Debian's jars refer to.
compile_java() {
    local classes=$1
    shift
    rm -rf "$classes"
    javac -J-XX:TieredStopAtLevel=1 -Xlint:all,-path -Werror -proc:none -encoding UTF-8 -d "$classes" "$@"
}

# Sets RABBITMQ_PREFIX, unless it already names an installation.
need_rabbitmq() {
    export RABBITMQ_PREFIX=${RABBITMQ_PREFIX:-$cache/rabbitmq-4.2.5}
    from_conda "$RABBITMQ_PREFIX" rabbitmq-server=4.2.5
}

need_mosquitto() {
    PATH=$cache/mosquitto/sbin:$PATH:/usr/sbin
    have mosquitto || from_conda "$cache/mosquitto" mosquitto=2.0.20
}

# Unpacked, since installing Debian's package would start a Prometheus. Newer releases have it in a package of its own.
need_promtool() {
    local folder=$cache/promtool package=prometheus
    PATH=$PATH:$folder/usr/bin
    have promtool && return
    from_debian
    apt-cache show promtool 2>/dev/null | grep '^Package:' >/dev/null && package=promtool
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq $package >&2 && dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb)
}

# Puts PostgreSQL's programs on PATH, where Debian does not.
need_postgres() {
    have initdb && return
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || from_debian postgresql
    PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1):$PATH
}

# All that bridges are tested against. ActiveMQ needs the two libraries to send a map over STOMP.
need_far_sides() {
    need_java
    need_rabbitmq
    need_mosquitto
    need_postgres
    have mariadbd && have mariadb && [ -e /usr/share/java/xstream.jar ] && [ -e /usr/share/java/jettison.jar ] && return
    from_debian mariadb-server-core mariadb-client-core libxstream-java libjettison-java
}
