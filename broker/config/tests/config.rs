//! What a config file means, and what its mistakes are called.

use sluice_config::{Config, Loader, LogFormat};
use sluice_engine::{Attach, InterceptorSpec, OnFailure};
use std::time::Duration;

/// An error has the folder taken out of it.
fn load_with(bytes: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sluice.toml");
    std::fs::write(&file, bytes).unwrap();
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let loaded = Loader::new(Some(&file)).environment(variables).load();
    loaded.map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

fn load(text: &str) -> Config {
    load_with(text, &[]).unwrap()
}

fn error(text: &str) -> String {
    load_with(text, &[]).err().unwrap_or_else(|| panic!("accepted:\n{text}"))
}

fn listeners(config: &Config) -> Vec<String> {
    let mut all: Vec<_> = config.listeners.iter().map(|listen| format!("{} {}", listen.key, listen.address)).collect();
    all.sort();
    all
}

fn spec<'a>(config: &'a Config, name: &str) -> Option<&'a InterceptorSpec> {
    config.settings.interceptors.iter().map(|interceptor| &interceptor.spec).find(|spec| spec.name == name)
}

#[test]
fn with_no_file_it_listens_on_loopback_only() {
    let config = Loader::new(None).environment(Vec::new()).load().unwrap();
    let expected = [
        "amqp 127.0.0.1:5672",
        "http 127.0.0.1:15672",
        "mqtt 127.0.0.1:1883",
        "openwire 127.0.0.1:61616",
        "stomp 127.0.0.1:61613",
    ];
    assert_eq!(listeners(&config), expected);
    assert_eq!(config.settings.data_dir.to_str(), Some("data"));
}

#[test]
fn a_listener_that_was_given_openwires_port_keeps_it() {
    let listeners = listeners(&load("[listen]\nstomp = 61616"));
    assert!(listeners.iter().all(|it| !it.starts_with("openwire")), "{listeners:?}");
}

#[test]
fn a_listener_takes_a_port_a_list_or_false() {
    let config = load(
        "[listen]\namqp = [\"0.0.0.0:1\", \"[::1]:2\"]\nstomp = false\nmqtt = []\nmqtt_ws = 3\nopenwire = false\nhttp = 4",
    );
    assert_eq!(listeners(&config), ["amqp 0.0.0.0:1", "amqp [::1]:2", "http 127.0.0.1:4", "mqtt_ws 127.0.0.1:3"]);
}

#[test]
fn sizes_and_durations_have_units() {
    let config = load(
        "[limits]\nmessage_size = \"1.5 MiB\"\nmessage_cache = 4_096\nack_timeout = false\nhandshake_timeout = \"250ms\"\n\
         [watermarks]\nmemory = \"2GB\"",
    );
    let options = &config.settings.options;
    assert_eq!((options.max_message_bytes, options.cache_bytes, options.ack_timeout_ms), (3 << 19, 4096, None));
    assert_eq!(config.connection_limits.handshake_timeout, Duration::from_millis(250));
    assert_eq!(config.settings.watermarks.memory_bytes, Some(2_000_000_000));
}

#[test]
fn a_bom_and_crlf_change_neither_values_nor_line_numbers() {
    let config = load("\u{feff}data_dir = \"there\"\r\n\r\n[log]\r\nformat = \"json\"\r\n");
    assert!(config.settings.data_dir.is_absolute() && config.settings.data_dir.ends_with("there"));
    assert_eq!(config.log.format, LogFormat::Json);
    assert!(error("\u{feff}[log]\r\n\r\nlevl = 1\r\n").starts_with("sluice.toml:3: "));
}

#[test]
fn another_encoding_is_called_that() {
    let error = load_with(b"\n# caf\xe9\n", &[]).err().unwrap();
    assert_eq!(error, "sluice.toml:2: the config is not UTF-8 text\n  save it with the encoding UTF-8");
}

#[test]
fn the_environment_wins_over_the_file() {
    let variables = [
        ("SLUICE_LISTEN_AMQP", "7, 0.0.0.0:8"),
        ("SLUICE_LISTEN_STOMP", "false"),
        ("SLUICE_LISTEN_OPENWIRE", "false"),
        ("SLUICE_LISTEN_MQTT", ""),
        ("SLUICE_LIMITS_CONNECTIONS", "9"),
        ("SLUICE_URL", "for the client"),
        ("SLUICE_TLS_SERVICE_HOST", "from Kubernetes"),
    ];
    let config = load_with("[listen]\namqp = 1\nmqtt = 2\nhttp = false", &variables).unwrap();
    assert_eq!(listeners(&config), ["amqp 0.0.0.0:8", "amqp 127.0.0.1:7", "mqtt 127.0.0.1:2"]);
    assert_eq!(config.connection_limits.max_connections, 9);
}

#[test]
fn a_wrong_variable_is_named() {
    for (name, value, advice) in [("SLUICE_LOG_LEVL", "warn", "level"), ("SLUICE_LOG_LEVEL", "warning", "warn")] {
        let error = load_with("", &[(name, value)]).err().unwrap();
        assert!(error.starts_with(&format!("{name}: ")), "{error}");
        assert!(error.contains(&format!("did you mean {advice:?}?")), "{error}");
    }
}

#[test]
fn a_mistake_is_given_its_line_its_cause_and_the_nearest_name() {
    for (text, start, advice) in [
        ("[[interceptors]]", "1: unknown key \"interceptors\"", "did you mean \"interceptor\"?"),
        ("[listen]\nampq = 1", "2: [listen]: unknown key \"ampq\"", "did you mean \"amqp\"?"),
        ("[[queue]]\nnmae = \"a\"", "2: queue: unknown key \"nmae\"", "did you mean \"name\"?"),
        ("\n[[queue]]\ndurable = true", "2: queue: `name` is missing", ""),
        ("[queue]\nname = \"a\"", "1: `queue` takes a list of tables", "[[queue]]"),
        ("[[queue]]\nname = \"a\"\ndurable = \"yes\"", "3: queue \"a\": `durable` takes true or false", ""),
        ("[[queue]]\nname = \"a\"\n[[queue]]\nname = \"a\"", "3: queue \"a\": listed twice", "sluice.toml:1"),
        ("[[queue]]\nname = \"a\"\narguments.max_length = 1", "3: queue \"a\": unknown arg", "\"x-max-length\"?"),
        ("[[exchange]]\nname = \"a\"\ntype = \"topik\"", "3: exchange \"a\": unknown value", "\"topic\"?"),
        ("[[binding]]\nexchange = \"amq.topik\"", "2: binding \"amq.topik\": its vhost has no", "\"amq.topic\"?"),
        ("[[user]]\nname = \"a\"\ntags = [\n\"admin\"]", "4: user \"a\": unknown value", "\"administrator\"?"),
        ("[[permission]]\nuser = \"a\"\nread = \"*\"", "3: permission \"a\": `read` is not a regular", ""),
        ("[listen]\namqp = \"127.0.0.1\"", "2: [listen]: `amqp` takes an address", ""),
        ("[listen]\namqp = 70000", "2: [listen]: `amqp` takes an address", ""),
        ("[listen]\namqp = \"0.0.0.0:1883\"", "2: [listen]: `amqp` and `mqtt` both use 127.0.0.1:1883", ""),
        ("[listen]\namqp_tls = 5671", "2: [listen]: `amqp_tls` needs a `certificate`", ""),
        ("[tls]\nkey = \"k.pem\"\ncertificate = \"c.pem\"", "3: [tls]: c.pem: ", ""),
        ("[limits]\nmessage_size = \"9GiB\"", "2: [limits]: `message_size` takes a size from 1 to 1GiB", ""),
        ("[limits]\nmessage_size = \"9M\"", "2: [limits]: `message_size` takes a size such as", ""),
        ("[limits]\nack_timeout = 30", "2: [limits]: `ack_timeout` takes a duration", ""),
        ("[[plugin]]\nmodule = \"dedup\"\nemit_to = \"queues:a\"", "3: plugin \"dedup\": unknown", "\"queue:a\"?"),
        ("version = 2\n[future]", "1: the config has version 2", ""),
        ("\n\ndata_dir = data", "3: not valid TOML at column 12", ""),
        ("[[plugin]]\nmodule = \"dedup\"\nlimits.fule = 1", "3: plugin \"dedup\": unknown key", "\"fuel\"?"),
    ] {
        let error = error(text);
        assert!(error.starts_with(&format!("sluice.toml:{start}")) && error.contains(advice), "{text}\n{error}");
    }
}

#[test]
fn an_interceptor_attaches_to_exactly_one_kind_that_its_plugin_supports() {
    for (attachment, cause) in [
        ("", "one of `queues`, `exchanges`, `users` is needed"),
        ("queues = \"a\"\nusers = \"b\"", "`queues` and `users` do not go together"),
        ("queues = []", "`queues` is empty"),
        ("exchanges = \"a\"", "the plugin \"replace\" does not attach to exchanges"),
    ] {
        let error = error(&format!("[[interceptor]]\nname = \"latest\"\nplugin = \"replace\"\n{attachment}"));
        assert!(error.contains(&format!("interceptor \"latest\": {cause}")), "{error}");
    }
}

#[test]
fn two_interceptors_of_one_vhost_cannot_claim_the_same_state() {
    let pair = |second: &str| {
        let table = "[[interceptor]]\nplugin = \"dedup\"\nqueues = \"*\"\n";
        format!("{table}name = \"old\"\n{table}{second}")
    };
    assert!(error(&pair("name = \"old\"")).contains("listed twice"));
    assert!(error(&pair("name = \"old\"\nvhost = \"*\"")).contains("for every vhost has the same name"));
    assert!(error(&pair("name = \"new\"\nrenamed_from = \"old\"")).starts_with("sluice.toml:9: "));
    assert_eq!(load(&pair("name = \"old\"\nvhost = \"shop\"")).settings.interceptors[1].vhost.as_deref(), Some("shop"));
}

#[test]
fn no_error_shows_a_password() {
    for line in ["password = 918273", "password = \"918273", "password_hash = \"918273\"", "pasword = \"918273\""] {
        let error = error(&format!("[[user]]\nname = \"ann\"\n{line}"));
        assert!(error.starts_with("sluice.toml:3: ") && !error.contains("918273"), "{error}");
    }
}

fn logs_in(config: &Config, password: &str) -> bool {
    config.settings.users[0].password.as_ref().unwrap().verify(password.as_bytes())
}

#[test]
fn a_secret_takes_variables_once() {
    let variables = [("A", "${B}"), ("B", "two"), ("HASH", "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR")];
    for (line, password) in [
        ("password = '${A}-${B}'", "${B}-two"),
        ("password = '$${A} $B $$ }'", "${A} $B $$ }"),
        ("password_hash = '${HASH}'", "test12"),
    ] {
        assert!(
            logs_in(&load_with(format!("[[user]]\nname = 'ann'\n{line}"), &variables).unwrap(), password),
            "{line}"
        );
    }
    let cluster = load_with("[cluster]\nname = 'a'\nsecret = '${HASH}'", &variables).unwrap().cluster.unwrap();
    assert_eq!(cluster.secret, variables[2].1);
}

#[test]
fn peers_and_a_secret_are_all_that_a_cluster_needs() {
    let (config, peers) = ("[cluster]\nsecret = 'sixteen bytes or more'\n", "SLUICE_CLUSTER_PEERS");
    let cluster = load_with(config, &[(peers, "mq2:25672, mq1:25672")]).unwrap().cluster.unwrap();
    assert_eq!(cluster.peers, ["mq1:25672", "mq2:25672"]);
    assert!(cluster.listen.ip().is_unspecified() && cluster.advertise.is_none() && !cluster.name.is_empty());
    assert!(load_with(config, &[(peers, "mq1")]).is_err_and(|error| error.contains("with their ports")));
}

#[test]
fn a_secret_whose_variable_is_of_no_use_is_refused() {
    for start in
        ["[[user]]\nname = 'a'\npassword", "[[user]]\nname = 'a'\npassword_file", "[cluster]\nname = 'a'\nsecret"]
    {
        for (text, cause) in [
            ("${UNSET}", "the variable UNSET, which is not set"),
            ("${EMPTY}", "the variable EMPTY, which is empty"),
            ("${918273", "starts no variable's name"),
            ("${EMPTY:-918273}", "starts no variable's name"),
        ] {
            let error = load_with(format!("{start} = '{text}'"), &[("EMPTY", "")]).err().unwrap();
            assert!(
                error.starts_with("sluice.toml:3: ") && error.contains(cause) && !error.contains("918273"),
                "{error}"
            );
        }
    }
}

#[test]
fn a_password_file_is_read_as_editors_save_it() {
    let folder = tempfile::tempdir().unwrap();
    let load = |content: &[u8]| {
        std::fs::write(folder.path().join("password"), content).unwrap();
        let text = "[[user]]\nname = 'ann'\npassword_file = '${SECRETS}/password'";
        load_with(text, &[("SECRETS", folder.path().to_str().unwrap())])
    };
    for content in [" ${A} b ", " ${A} b \n", "\u{feff} ${A} b \r\n"] {
        assert!(logs_in(&load(content.as_bytes()).unwrap(), " ${A} b "), "{content:?}");
    }
    for (content, cause) in
        [(&b"\n"[..], "is empty"), (b"\xff\xfea\0", "not UTF-8"), (&[b'a'; 4097], "larger than 4 KiB")]
    {
        assert!(load(content).err().unwrap().contains(cause), "{cause}");
    }
    assert!(error("[[user]]\nname = 'ann'\npassword_file = 'missing'").contains("cannot read missing: "));
}

#[test]
fn a_vhost_has_a_default_queue_type_and_protection() {
    let config = load("[[vhost]]\nname = 'shop'\ndefault_queue_type = 'quorum'\nprotected_from_deletion = true");
    let shop = &config.settings.vhosts[0];
    assert_eq!((shop.default_queue_type.name(), shop.protected_from_deletion), ("quorum", true));
}

#[test]
fn a_vhost_may_say_how_many_replicas_it_has() {
    let config = load("[[vhost]]\nname = 'shop'\nreplicas = 5\n[[vhost]]\nname = 'other'");
    assert_eq!(Vec::from_iter(config.settings.vhosts.iter().map(|vhost| vhost.replicas)), [Some(5), None]);
}

#[test]
fn values_that_nest_too_deeply_are_refused() {
    for depth in [40, 100_000] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        assert!(error(&format!("[[queue]]\nname = \"a\"\narguments.deep = {nested}")).starts_with("sluice.toml:3: "));
    }
}

#[test]
fn configured_interceptors_come_first_and_inherit_their_plugins_limits() {
    let config = load(
        r#"
        plugin = [{ module = "dedup", limits = { fuel = 7, memory = "1MiB" } }, { module = "replace", on_request = false }]
        [[interceptor]]
        name = "once"
        plugin = "dedup"
        queues = ["*"]
        mode = "observe"
        on_failure = "park"
        limits.fuel = 9
        "#,
    );
    let (once, auto) = (spec(&config, "once").unwrap(), spec(&config, "auto:dedup").unwrap());
    assert_eq!(config.settings.interceptors[0].spec.name, "once");
    assert_eq!((once.limits.fuel, once.limits.memory_bytes, auto.limits.fuel), (9, 1 << 20, 7));
    assert_eq!((once.observe, once.on_failure, &auto.attach), (true, OnFailure::Park, &Attach::OnRequest));
    assert!(spec(&config, "auto:replace").is_none() && spec(&config, "auto:priority").is_none());
    assert!(config.settings.interceptors_of("other").iter().all(|spec| spec.attach == Attach::OnRequest));
}

fn masking(key: &str) -> String {
    format!("[[interceptor]]\nname = \"m\"\nplugin = \"mask\"\nusers = \"*\"\nconfig = {{ key = {key} }}\n")
}

#[test]
fn a_plugin_gets_its_secret_and_people_get_only_its_name() {
    const KEY: &str = "sixteen bytes or more";
    let (named, listed) =
        (masking(r#"{ from_secret = "mask-key" }"#), "[[secret]]\nname = \"mask-key\"\nvalue = \"${K}\"\n");
    for (text, variable, shown) in [
        (named.clone(), "SLUICE_SECRET_MASK_KEY", r#"{"key":{"from_secret":"mask-key"}}"#),
        (format!("{named}{listed}"), "K", r#"{"key":{"from_secret":"mask-key"}}"#),
        (masking(&format!("{KEY:?}")), "UNUSED", r#"{"key":"[secret]"}"#),
    ] {
        let config = load_with(text, &[(variable, KEY)]).unwrap();
        let spec = spec(&config, "m").unwrap();
        assert_eq!(spec.config.as_ref().unwrap().get("key").unwrap().as_str(), Some(KEY));
        assert_eq!(spec.secrets.shown(&spec.config).unwrap().to_json().to_string(), shown);
    }
    let refusal = load_with(named, &[("MASK_KEY", KEY)]).err().unwrap();
    assert!(refusal.starts_with("sluice.toml:5: ") && refusal.contains("SLUICE_SECRET_MASK_KEY"), "{refusal}");
}

#[test]
fn a_plugin_that_refuses_a_secret_does_not_repeat_it() {
    let text = "[[interceptor]]\nname = \"d\"\nplugin = \"dedup\"\nqueues = \"*\"\nconfig.until.from_secret = \"it\"";
    let refusal = load_with(text, &[("SLUICE_SECRET_IT", "sesame")]).unwrap().check().unwrap_err().to_string();
    assert!(refusal.contains("[secret]") && !refusal.contains("sesame"), "{refusal}");
}

#[test]
fn a_login_table_that_would_be_unsafe_or_useless_is_refused() {
    let oauth = |more: &str| format!("[oauth]\naudience = \"mq\"\n{more}");
    let issuer = |more: &str| oauth(&format!("issuer = \"https://id.example\"\n{more}"));
    let ldap = |more: &str| format!("[ldap]\nurl = \"ldap://id.example\"\n{more}\n[ldap.groups]\n");
    let group = |line: &str| ldap("user_base = \"dc=a\"") + line;
    let mistakes = [
        ("[oauth]\nissuer = \"https://id.example\"".into(), "`audience` is missing"),
        (oauth("issuer = \"http://id.example\""), "it needs https"),
        (issuer("jwks_url = \"http://localhost.example/keys\""), "it needs https"),
        (issuer("ca_file = \"missing.pem\""), "missing.pem"),
        (issuer("scope_aliases = { ops = \"mq.read:*\" }"), "it takes VHOST/NAME"),
        (issuer("[oauth.console]\nclient_secret = \"s\""), "`client_id` is missing"),
        (ldap("user_dn = \"uid=ann,dc=a\""), "it must have {username}"),
        (ldap("user_base = \"dc=a\"\nuser_filter = \"(uid={username}\""), "it is no LDAP filter"),
        (ldap("user_base = \"dc=a\"\nbind_dn = \"cn=a\""), "go together"),
        (group("").replace("ldap://", "ldap://a:hunter2@"), "it takes ldaps://HOST"),
        (group("ops = \"read:*/*\""), "is no DN"),
        (group("\"cn=a\" = \"tag:administrater\""), "did you mean \"administrator\"?"),
        (group("\"cn=a\" = \"read:*/{sub}\""), "no variable \"sub\""),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |text: &str| {
        std::fs::write(file.path(), text).unwrap();
        sluice_config::Config::load(Some(file.path())).err().map(|error| error.to_string())
    };
    for (text, cause) in mistakes {
        let error = load(&text).unwrap_or_default();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
    }
    assert_eq!(load(&oauth("issuer = \"http://id.example\"\nallow_plaintext = true")), None);
}
