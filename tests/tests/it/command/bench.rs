use serde_json::Value;
use sluice_tests::{Ran, Sluice, interceptor, run, sluice_command};

fn bench(url: &str, options: &str) -> Ran {
    run(sluice_command().args(["bench", url]).args(options.split(' ')), "")
}

/// How many were confirmed, nacked, received and missing.
fn counts(url: &str, options: &str) -> [u64; 4] {
    let report: Value = serde_json::from_str(&bench(url, &format!("--json {options}")).success()).unwrap();
    assert!(report["messages_per_second"].as_f64().unwrap() > 0.0 && report["repeated"] == 0, "{report}");
    ["confirmed", "nacked", "received", "missing"].map(|count| report[count].as_u64().unwrap())
}

#[test]
fn every_kind_of_flow_moves_all_its_messages() {
    let sluice = Sluice::start("");
    for options in [
        "--window 1",
        "--producers 3 --consumers 2 --queues 12 --threads 2",
        "--consumers 5 --queues 2 --prefetch 3 --ack-every 7",
        "--size 300000 --transient",
        "--size 16 --rate 1000 --priorities 10 --arg x-max-priority=10",
        "--header a=1 --key-header x-deduplication-header --arg x-message-deduplication=true",
    ] {
        assert_eq!(counts(&sluice.amqp_url(), &format!("-n 120 {options}")), [120, 0, 120, 0], "{options}");
    }
    let text = bench(&sluice.amqp_url(), "-n 10").success();
    assert!(text.contains("10 confirmed, 10 received") && text.contains("p99"), "{text}");
}

#[test]
fn it_speaks_amqp_1_0_too() {
    let sluice = Sluice::start("");
    let counts = |options: &str| counts(&sluice.amqp_url(), &format!("--protocol 1.0 {options}"));
    for options in ["--producers 3 --consumers 2 --queues 5 --prefetch 3 --ack-every 7", "--size 300000 --priorities 3"]
    {
        assert_eq!(counts(&format!("-n 120 {options}")), [120, 0, 120, 0], "{options}");
    }
    assert_eq!(counts("-n 9000 --size 16 --key-header key"), [9_000, 0, 9_000, 0], "more than a link's first credit");
    assert_eq!(counts("--mode fill -n 50 --arg x-max-length=20 --arg x-overflow=reject-publish"), [20, 30, 0, 0]);
    assert_eq!(counts("--mode fill -n 50 --arg x-queue-type=stream"), [50, 0, 0, 0]);
    assert_eq!(counts("--mode drain --consumer-arg x-stream-offset=first"), [0, 0, 50, 0]);
}

#[test]
fn it_reports_what_was_dropped_or_nacked() {
    let sluice = Sluice::start(&interceptor("dedup", r#"key = "header:key", until = "window""#));
    let full = "--mode fill -n 50 --arg x-max-length=20 --arg x-overflow=reject-publish";
    assert_eq!(counts(&sluice.amqp_url(), full), [20, 30, 0, 0]);
    assert_eq!(counts(&sluice.amqp_url(), "-n 50 --key-header key --keys 7"), [50, 0, 7, 43]);
}

#[tokio::test]
async fn it_takes_from_a_named_queue_only_what_it_is_told_to() {
    let sluice = Sluice::start("");
    let (url, client) = (sluice.amqp_url(), sluice.client().await);
    assert_eq!(counts(&url, "--queue work --mode fill -n 100"), [100, 0, 0, 0]);
    assert!(bench(&url, "--queue work").failure().contains("is not empty"));
    assert_eq!(counts(&url, "--queue work --mode drain -n 30"), [0, 0, 30, 0]);
    assert_eq!(client.depth("work").await, 70);
    assert_eq!(counts(&url, "--queue work --mode drain"), [0, 0, 70, 0]);
    assert_eq!(client.depth("work").await, 0);
}

#[test]
fn it_replays_a_stream() {
    let sluice = Sluice::start("");
    counts(&sluice.amqp_url(), "--mode fill -n 100 --arg x-queue-type=stream");
    for _ in 0..2 {
        let replay = "--mode drain --keep --consumer-arg x-stream-offset=first";
        assert_eq!(counts(&sluice.amqp_url(), replay), [0, 0, 100, 0]);
    }
}

#[test]
fn it_speaks_tls_to_a_broker_that_it_trusts() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let mut sluice = Sluice::prepare("listen.amqp_tls = 0\ntls = { certificate = \"cert.pem\", key = \"key.pem\" }");
    let certificate = sluice.write("cert.pem", identity.cert.pem());
    sluice.write("key.pem", identity.signing_key.serialize_pem());
    sluice.launch();
    let url = format!("amqps://{}", sluice.address("amqp_tls"));
    assert_eq!(counts(&url, &format!("-n 200 --size 100000 --ca-file {}", certificate.display())), [200, 0, 200, 0]);
    assert!(bench(&url, "-n 1").failure().contains("certificate"));
}

#[test]
fn a_refusal_is_reported_with_its_cause() {
    let sluice = Sluice::start("");
    let error = bench(&format!("amqp://guest:hunter2@{}", sluice.address("amqp")), "-n 1").failure();
    assert!(error.contains("cannot log in as \"guest\"") && error.contains("403"), "{error}");
    assert!(bench(&sluice.amqp_url(), "--arg x-max-length=many").failure().contains("406"));
}
