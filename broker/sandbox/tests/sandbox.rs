//! Loading, limits and the cache, with guests in WAT and the real engine as their host.

use sluice_engine::{Attach, InterceptorSpec, Limits, Module, check_interceptor};
use sluice_sandbox::limits::MAX_CACHED_MODULES;
use sluice_sandbox::{LoadError, Plugin, Sandbox, bundled_names};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MANIFEST: &str = r#"{"abi": 1, "name": "test"}"#;
const MEMORY: &str = r#"(memory (export "memory") 1)"#;
const FORGET: &str = r#"(func (export "sluice_forget") (param i32))"#;

fn assemble(manifest: &str, fields: &str) -> Vec<u8> {
    wat::parse_str(format!(r#"(module (@custom "sluice.manifest" {manifest:?}) {fields})"#)).unwrap()
}

/// A module that runs `code` when it is configured.
fn module(manifest: &str, fields: &str, code: &str) -> Vec<u8> {
    assemble(manifest, &format!(r#"{fields} {MEMORY} {FORGET} (func (export "sluice_configure") (param i32) {code})"#))
}

fn load(sandbox: &Sandbox, wasm: Vec<u8>) -> Result<Arc<Plugin>, LoadError> {
    sandbox.load_bytes("test.wasm", wasm).and_then(|plugin| plugin.compile().map(|()| plugin))
}

#[track_caller]
fn assert_refused(wasm: Vec<u8>, cause: &str) {
    let error = load(&Sandbox::new(None), wasm).unwrap_err().to_string();
    assert!(error.contains("test.wasm") && error.contains(cause), "{error}");
}

fn configure(plugin: Arc<Plugin>) -> Result<(), String> {
    let mut spec = InterceptorSpec::new("test", plugin, Attach::Queues(vec!["*".into()]));
    spec.limits = Limits { max_fuel: 1_000_000, memory_bytes: 1 << 20, ..Limits::default() };
    check_interceptor(&spec).map_err(|error| error.text)
}

#[track_caller]
fn assert_fails(fields: &str, code: &str, cause: &str) {
    let error = configure(load(&Sandbox::new(None), module(MANIFEST, fields, code)).unwrap()).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn an_unknown_abi_is_named_before_any_other_fault() {
    assert_refused(assemble(r#"{"abi": 2, "hooks": 7}"#, r#"(import "sluice" "new" (func))"#), "unknown ABI version 2");
}

#[test]
fn a_missing_or_mistyped_export_is_refused_by_name() {
    let hooked = r#"{"abi": 1, "name": "test", "hooks": ["enqueue"]}"#;
    assert_refused(assemble(MANIFEST, FORGET), r#"lacks the export "memory""#);
    assert_refused(assemble(MANIFEST, &format!("{MEMORY} {FORGET}")), r#"lacks the export "sluice_configure""#);
    assert_refused(module(hooked, "", ""), r#"lacks the export "sluice_on_enqueue""#);
    let mistyped = r#"(func (export "sluice_on_enqueue") (param i64))"#;
    assert_refused(module(hooked, mistyped, ""), r#""sluice_on_enqueue" as (i64) -> (), not as (i32) -> ()"#);
    assert_refused(module(MANIFEST, mistyped, ""), "its manifest does not list that hook");
}

#[test]
fn a_forbidden_or_mistyped_import_is_refused_by_name() {
    for (import, cause) in [
        (r#""wasi_snapshot_preview1" "fd_write" (func)"#, r#"forbidden import "wasi_snapshot_preview1.fd_write""#),
        (r#""sluice" "take_cost" (func (result i64))"#, r#"forbidden import "sluice.take_cost""#),
        (r#""sluice" "log" (global i32)"#, r#"forbidden import "sluice.log""#),
        (r#""sluice" "choose" (func (param i64))"#, r#""sluice.choose" as (i64) -> (), not as (i32) -> ()"#),
    ] {
        assert_refused(module(MANIFEST, &format!("(import {import})"), ""), cause);
    }
}

#[test]
fn a_bad_manifest_is_refused_with_its_fault() {
    assert_refused(wat::parse_str("(module)").unwrap(), "has no manifest");
    assert_refused(module("{", "", ""), "bad manifest: EOF");
    for (fields, cause) in [
        (r#""name": "two words""#, "`name` must be"),
        (r#""name": "a", "hooks": ["enque"]"#, r#"unknown hook "enque""#),
        (r#""name": "a", "reads_body": ["enqueue"]"#, "not in `hooks`"),
        (r#""name": "a", "attaches": ["queue"]"#, r#"unknown value "queue""#),
        (r#""name": "a", "exchange_types": [{"name": "topic", "routes_as": "direct"}]"#, "cannot name"),
        (r#""name": "a", "exchange_types": [{"name": "x-a", "routes_as": "all"}]"#, "unknown `routes_as`"),
    ] {
        assert_refused(module(&format!(r#"{{"abi": 1, {fields}}}"#), "", ""), cause);
    }
}

#[test]
fn what_is_not_a_valid_core_module_is_refused() {
    assert_refused(b"(module)".to_vec(), "not WebAssembly");
    assert_refused(b"\0asm\x0d\0\x01\0".to_vec(), "is a component");
    assert_refused(vec![0; 33 << 20], "larger than 32 MiB");
    assert_refused(module(MANIFEST, "", "(drop)"), "cannot be compiled");
    assert_refused(module(MANIFEST, "(memory 1)", ""), "cannot be compiled");
}

#[test]
fn no_cut_or_flipped_byte_panics_the_loader() {
    let whole = module(MANIFEST, r#"(import "sluice" "choose" (func (param i32)))"#, "(call 0 (i32.const 0))");
    let sandbox = Sandbox::new(None);
    for place in 0..whole.len() {
        assert!(sandbox.load_bytes("cut", whole[..place].to_vec()).is_err(), "cut at {place}");
        for mask in [0x01, 0x80, 0xff] {
            let mut flipped = whole.clone();
            flipped[place] ^= mask;
            _ = load(&sandbox, flipped);
        }
    }
}

#[test]
fn every_bundled_plugin_loads_under_its_own_name_and_a_typo_gets_a_hint() {
    let sandbox = Sandbox::new(None);
    let names = Vec::from_iter(sandbox.all_bundled().unwrap().iter().map(|plugin| plugin.manifest().name.clone()));
    assert_eq!(names, Vec::from_iter(bundled_names()));
    assert!(sandbox.bundled("dedupe").unwrap_err().to_string().ends_with(r#"did you mean "dedup"?"#));
}

#[test]
fn a_file_is_read_again_but_compiled_again_only_if_it_changed() {
    let (folder, sandbox) = (tempfile::tempdir().unwrap(), Sandbox::new(None));
    let load_as = |code| {
        fs::write(folder.path().join("a.wasm"), module(MANIFEST, "", code)).unwrap();
        sandbox.load("a.wasm", folder.path()).unwrap()
    };
    let first = load_as("");
    assert!(Arc::ptr_eq(&first, &load_as("")));
    assert_ne!(first.digest(), load_as("(nop)").digest());
    assert!(sandbox.load("b.wasm", folder.path()).unwrap_err().to_string().contains("b.wasm"));
    assert!(sandbox.load("./", folder.path()).unwrap_err().to_string().contains("not a file"));
}

#[test]
fn each_limit_ends_a_call_and_is_named() {
    assert_fails("", "(loop (br 0))", "out of fuel");
    assert_fails("(func $again (call $again) (nop))", "(call $again)", "stack overflow");
    assert_fails("", "(drop (memory.grow (i32.const 16)))", "its limit is 1024 KiB");
    assert_fails("(table 1 funcref)", "(drop (table.grow (ref.null func) (i32.const 200000)))", "a table of 200001");
    assert_fails("(func $spin (loop (br 0))) (start $spin)", "", "out of fuel");
}

#[test]
fn bulk_work_costs_fuel_by_the_byte_in_the_guest_and_in_the_host() {
    let many = |code: &str| format!("{} (loop)", code.repeat(1_000));
    assert_fails("", &many("(memory.fill (i32.const 0) (i32.const 0) (i32.const 65536))"), "out of fuel");
    let random = r#"(import "sluice" "random" (func $random (param i32 i32)))"#;
    assert_fails(random, &many("(call $random (i32.const 0) (i32.const 65536))"), "out of fuel");
}

#[test]
fn a_bad_pointer_or_code_traps_and_names_the_import() {
    let log = r#"(import "sluice" "log" (func $log (param i32 i32 i32)))"#;
    let call =
        |level, start, length| format!("(call $log (i32.const {level}) (i32.const {start}) (i32.const {length}))");
    assert_fails(log, &call(1, 65535, 2), "`log` bytes that lie outside its memory");
    assert_fails(log, &call(1, -1, -1), "`log` bytes that lie outside its memory");
    assert_fails(log, &call(9, 0, 0), "`log` the unknown Level code 9");
    assert_fails(&format!("{log} (func $start {}) (start $start)", call(1, 0, 0)), "", "start function calls `log`");
    assert_eq!(configure(load(&Sandbox::new(None), module(MANIFEST, log, &call(1, 65535, 1))).unwrap()), Ok(()));
}

#[test]
fn an_import_reaches_memory_that_has_grown_since_the_last_one() {
    let random = r#"(import "sluice" "random" (func $random (param i32 i32)))"#;
    let fill = |start| format!("(call $random (i32.const {start}) (i32.const 8))");
    let grown = format!("{} (drop (memory.grow (i32.const 1))) {}", fill(0), fill(131_064));
    let checked = format!("{grown} (if (i64.eqz (i64.load (i32.const 131064))) (then unreachable))");
    assert_eq!(configure(load(&Sandbox::new(None), module(MANIFEST, random, &checked)).unwrap()), Ok(()));
    assert_fails(random, &format!("{grown} {}", fill(131_065)), "outside its memory");
}

#[test]
fn the_cost_of_even_one_small_service_counts_against_the_fuel() {
    let random = r#"(import "sluice" "random" (func $random (param i32 i32)))"#;
    let plugin = load(&Sandbox::new(None), module(MANIFEST, random, "(call $random (i32.const 0) (i32.const 8))"));
    let mut spec = InterceptorSpec::new("test", plugin.unwrap(), Attach::Queues(vec!["*".into()]));
    spec.limits = Limits { fuel: 200, max_fuel: 200, ..Limits::default() };
    assert_eq!(check_interceptor(&spec), Ok(()));
    spec.limits = Limits { fuel: 100, max_fuel: 100, ..Limits::default() };
    assert!(check_interceptor(&spec).unwrap_err().text.contains("out of fuel"));
}

#[test]
fn a_nan_has_the_same_bits_on_every_machine() {
    let nan = "(i32.reinterpret_f32 (f32.div (f32.load (i32.const 0)) (f32.const 0)))";
    assert_fails("", &format!("(if (i32.eq {nan} (i32.const 0x7fc00000)) (then unreachable))"), "unreachable");
}

/// Compiles a module as a fresh process would, and returns its entry in the cache.
fn through_cache(folder: &Path, code: &str) -> (Arc<Plugin>, PathBuf) {
    let plugin = load(&Sandbox::new(Some(folder.into())), module(MANIFEST, "", code)).unwrap();
    let entry = folder.join(plugin.digest()).with_extension("compiled");
    (plugin, entry)
}

/// Whether the next start uses the entry as it is. One that compiles again writes a new file in its place.
fn is_used(folder: &Path, entry: &Path) -> bool {
    let before = fs::File::open(entry).unwrap();
    assert_eq!(configure(through_cache(folder, "").0), Ok(()));
    before.metadata().unwrap().ino() == entry.metadata().unwrap().ino()
}

#[test]
fn the_cache_serves_only_a_whole_private_entry_of_the_same_module() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = &temporary.path().join("cache");
    let (entry, other) = (through_cache(folder, "").1, through_cache(folder, "(unreachable)").1);
    assert!(is_used(folder, &entry));

    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for content in [flipped, whole[..whole.len() - 1].to_vec(), Vec::new(), fs::read(other).unwrap()] {
        fs::write(&entry, content).unwrap();
        assert!(!is_used(folder, &entry));
        assert!(is_used(folder, &entry));
    }
    fs::set_permissions(&entry, fs::Permissions::from_mode(0o666)).unwrap();
    assert!(!is_used(folder, &entry));
}

#[test]
fn a_cache_that_is_unwritable_or_open_to_others_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(!through_cache(folder.path(), "").1.exists());
    fs::write(folder.path().join("file"), "").unwrap();
    assert_eq!(configure(through_cache(&folder.path().join("file/cache"), "").0), Ok(()));
}

#[test]
fn the_cache_is_bounded() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().join("cache");
    for number in 0..MAX_CACHED_MODULES + 3 {
        through_cache(&folder, &format!("(drop (i32.const {number}))"));
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), MAX_CACHED_MODULES);
}
