//! `sluice data`, and what the broker does with damaged files.

use lapin::types::AMQPValue;
use sluice_tests::*;
use std::fs;
use std::path::PathBuf;

/// Runs `sluice data` in the broker's folder, where the data folder is the default one.
fn data(sluice: &Sluice, arguments: &[&str], input: &str) -> Ran {
    let mut command = sluice_command();
    command.current_dir(sluice.folder()).env("SLUICE_URL", sluice.http_url()).arg("data").args(arguments);
    run(&mut command, input)
}

/// A broker whose queue `jobs` has `job 0` to `job 9`.
async fn with_jobs(config: &str) -> Sluice {
    let sluice = Sluice::start(config);
    let client = sluice.client().await;
    client.declare("jobs", &[]).await;
    for job in jobs(&[]) {
        client.send("jobs", &job).await;
    }
    sluice
}

fn jobs(except: &[usize]) -> Vec<String> {
    (0..10).filter(|job| !except.contains(job)).map(|job| format!("job {job}")).collect()
}

fn store_file(sluice: &Sluice, folder: &str) -> PathBuf {
    sluice.folder().join(folder).join("vhosts").read_dir().unwrap().next().unwrap().unwrap().path()
}

/// Flips a bit wherever the store has this text.
fn damage(file: &PathBuf, text: &str) {
    let mut bytes = fs::read(file).unwrap();
    let places: Vec<_> =
        (0..bytes.len()).filter(|&at| bytes[at] != 0 && bytes[at..].starts_with(text.as_bytes())).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(file, bytes).unwrap();
}

fn serve_instead(sluice: &mut Sluice, folder: &str) {
    fs::remove_dir_all(sluice.data_dir()).unwrap();
    fs::rename(sluice.folder().join(folder), sluice.data_dir()).unwrap();
    sluice.launch();
}

#[tokio::test]
async fn a_backup_of_a_serving_broker_restores_its_messages_and_keys() {
    let mut sluice = with_jobs(&interceptor("dedup", "")).await;
    data(&sluice, &["backup", "backup"], "").success();
    sluice.client().await.send("jobs", "after the backup").await;
    assert!(data(&sluice, &["verify"], "").failure().contains("in use"));
    sluice.stop();

    assert!(data(&sluice, &["restore", "backup"], "").failure().contains("not empty"));
    data(&sluice, &["restore", "backup", "--data-dir", "restored"], "").success();
    serve_instead(&mut sluice, "restored");
    let client = sluice.client().await;
    client.send("jobs", "job 3").await;
    assert_eq!(client.drain("jobs").await, jobs(&[]));
}

#[tokio::test]
async fn a_damaged_backup_is_not_restored() {
    let mut sluice = with_jobs("").await;
    sluice.kill();
    data(&sluice, &["backup", "backup", "--data-dir", "data"], "").success();
    damage(&store_file(&sluice, "backup"), "job 4");
    assert!(data(&sluice, &["restore", "backup", "-d", "restored"], "").failure().contains("damaged"));
    assert!(!sluice.folder().join("restored/directory.json").exists());
}

#[tokio::test]
async fn a_damaged_message_is_named_and_never_delivered() {
    let mut sluice = with_jobs("").await;
    sluice.stop();
    assert!(data(&sluice, &["verify"], "").success().contains("sound, 10 messages good"));
    damage(&store_file(&sluice, "data"), "job 4");
    let verified = data(&sluice, &["verify"], "");
    assert!(verified.stdout.contains("1 messages unreadable, 9 messages good"), "{verified:?}");
    assert!(verified.failure().contains("salvage"));
    sluice.launch();
    assert_eq!(sluice.client().await.drain("jobs").await, jobs(&[4]));
}

#[tokio::test]
async fn a_truncated_file_is_refused_and_salvaged() {
    let mut sluice = with_jobs("").await;
    sluice.stop();
    let file = fs::File::options().write(true).open(store_file(&sluice, "data")).unwrap();
    file.set_len(file.metadata().unwrap().len() - 100).unwrap();
    let refusal = run(&mut sluice.serve_command(), "").failure();
    assert!(refusal.contains("salvage") && !refusal.contains("panicked"), "{refusal}");
    data(&sluice, &["salvage", "saved"], "").success();
    data(&sluice, &["verify", "-d", "saved"], "").success();
    serve_instead(&mut sluice, "saved");
    assert_eq!(sluice.client().await.drain("jobs").await, jobs(&[]));
}

#[tokio::test]
async fn messages_whose_queue_was_lost_to_damage_are_salvaged_into_another() {
    let mut sluice = Sluice::start("");
    let client = sluice.client().await;
    client.declare("lost-queue", &[("note", AMQPValue::LongString("only in its declaration".into()))]).await;
    client.bind("lost-queue", "amq.fanout", "").await;
    assert!(client.publish("amq.fanout", "", b"orphan", persistent(&[])).await);
    sluice.stop();
    damage(&store_file(&sluice, "data"), "only in its declaration");
    let salvaged = data(&sluice, &["salvage", "saved"], "");
    assert!(salvaged.stdout.contains("of the log is damaged"), "{salvaged:?}");
    assert!(salvaged.failure().contains("the copy lacks"));
    serve_instead(&mut sluice, "saved");
    let queues = run(sluice_command().args(["queues", "--url", &sluice.http_url()]), "").success();
    let queue = queues.split_whitespace().find(|word| word.starts_with("salvaged.")).expect(&queues);
    assert_eq!(sluice.client().await.drain(queue).await, ["orphan"]);
}

#[tokio::test]
async fn an_export_consumes_nothing_and_imports_to_the_byte() {
    let sluice = with_jobs("").await;
    let client = sluice.client().await;
    let properties =
        persistent(&[("narrow", AMQPValue::ShortInt(7)), ("bytes", AMQPValue::ByteArray(vec![255].into()))]);
    assert!(client.publish("", "jobs", &[0, 159, 255], properties.clone()).await);
    data(&sluice, &["export", "jobs", "jobs.jsonl"], "").success();
    assert!(data(&sluice, &["export", "jobs", "jobs.jsonl"], "").failure().contains("exists"));
    assert_eq!(client.depth("jobs").await, 11);

    assert!(data(&sluice, &["import", "copy", "jobs.jsonl"], "").failure().contains("no queue"));
    client.declare("copy", &[]).await;
    assert_eq!(data(&sluice, &["import", "copy", "jobs.jsonl"], "").success(), "imported 11\n");
    for job in jobs(&[]) {
        assert_eq!(body(&client.get("copy").await.unwrap()), job);
    }
    let last = client.get("copy").await.unwrap();
    assert_eq!((&last.data[..], &last.properties), (&[0, 159, 255][..], &properties));
}

#[tokio::test]
async fn an_import_says_which_lines_did_not_go_in() {
    let sluice = Sluice::start("");
    let client = sluice.client().await;
    client.declare("small", &[("x-max-length", number(2)), ("x-overflow", text("reject-publish"))]).await;
    let line = r#"{"payload": "x"}"#;
    for bad in ["nonsense", "{}"] {
        let error = data(&sluice, &["import", "small"], &format!("{line}\n\n{bad}\n{line}\n")).failure();
        assert!(error.contains("line 3: ") && error.contains("the 1 before it"), "{error}");
    }
    assert!(data(&sluice, &["import", "small"], line).failure().contains("line 1 was refused"));
    assert_eq!(client.depth("small").await, 2);
}
