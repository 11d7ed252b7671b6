//! `sluice plugin list` and `inspect`: what plugins say of themselves.

use super::printable;
use crate::remote::output::Report;
use anyhow::Result;
use serde_json::{Value as Json, json};
use sluice_engine::Module;
use sluice_sandbox::{Plugin, Sandbox};
use std::io::Write;
use std::path::Path;

/// How deep the description of a setting's type goes. A schema may refer to itself.
const MAX_TYPE_DEPTH: usize = 4;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print the manifests, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Args {
    /// A bundled plugin's name, or the path of a .wasm file
    plugin: String,
    /// Print the manifest, as JSON
    #[arg(long)]
    json: bool,
}

pub fn list(args: ListArgs) -> Result<()> {
    let (plugins, mut out) = (Sandbox::new(None).all_bundled()?, Report);
    if args.json {
        return Ok(writeln!(out, "{:#}", Json::from_iter(plugins.iter().map(|plugin| to_json(plugin))))?);
    }
    writeln!(out, "{:<17}{:<26}WHAT IT DOES", "PLUGIN", "ATTACHES TO")?;
    for plugin in plugins {
        let summary = plugin.manifest().description.lines().next().unwrap_or_default();
        writeln!(out, "{:<17}{:<26}{summary}", plugin.origin(), attachments(&plugin))?;
    }
    Ok(())
}

pub fn run(args: Args) -> Result<()> {
    let (plugin, mut out) = (Sandbox::new(None).load(&args.plugin, Path::new(""))?, Report);
    if args.json {
        return Ok(writeln!(out, "{:#}", to_json(&plugin))?);
    }
    let lines = summary(&plugin).into_iter().chain(settings(&plugin.manifest().config));
    Ok(lines.into_iter().try_for_each(|line| writeln!(out, "{}", printable(&line)))?)
}

fn to_json(plugin: &Plugin) -> Json {
    json!({ "manifest": plugin.manifest(), "sha256": plugin.digest(), "bytes": plugin.wasm().len() })
}

fn attachments(plugin: &Plugin) -> String {
    let attaches = &plugin.manifest().attaches;
    if attaches.is_empty() { "queues, exchanges, users".into() } else { attaches.join(", ") }
}

fn summary(plugin: &Plugin) -> Vec<String> {
    let manifest = plugin.manifest();
    let hook =
        |hook: &String| format!("{hook}{}", if manifest.reads_body.contains(hook) { " (reads bodies)" } else { "" });
    let arguments = manifest.queue_arguments.iter().map(|name| format!("the queue argument {name}"));
    let switches =
        arguments.chain(manifest.exchange_types.iter().map(|kind| format!("the exchange type {}", kind.name)));
    let rows = [
        ("Attaches to", attachments(plugin)),
        ("Hooks", Vec::from_iter(manifest.hooks.iter().map(hook)).join(", ")),
        ("Switched on by", Vec::from_iter(switches).join(", ")),
        ("Tables", manifest.tables.join(", ")),
        ("State version", Some(manifest.state_version).filter(|it| *it > 0).map_or(String::new(), |it| it.to_string())),
        ("ABI", manifest.abi.to_string()),
        ("Size", format!("{} KiB", plugin.wasm().len().div_ceil(1024))),
        ("SHA-256", plugin.digest().into()),
    ];
    let mut lines = vec![format!("{} {}", manifest.name, manifest.version)];
    lines.extend(manifest.description.lines().map(str::to_owned).chain([String::new()]));
    lines.extend(rows.iter().filter(|row| !row.1.is_empty()).map(|(label, text)| format!("{label:<16}{text}")));
    lines
}

fn settings(schema: &Json) -> Vec<String> {
    let Some(settings) = schema["properties"].as_object().filter(|settings| !settings.is_empty()) else {
        return vec![String::new(), "Its manifest lists no settings.".into()];
    };
    let mut lines = vec![String::new(), "Settings".into()];
    for (name, setting) in settings {
        let required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let note = match &setting["default"] {
            _ if required => " (required)".into(),
            Json::Null => String::new(),
            default => format!(" (default {default})"),
        };
        lines.push(format!("  {name}: {}{note}", type_of(setting, schema, MAX_TYPE_DEPTH)));
        lines.extend(setting["description"].as_str().unwrap_or_default().lines().map(|line| format!("      {line}")));
    }
    lines
}

fn type_of(setting: &Json, schema: &Json, depth: usize) -> String {
    let Some(depth) = depth.checked_sub(1) else { return "any".into() };
    let inner = |setting: &Json| type_of(setting, schema, depth);
    let either = |texts: Vec<String>| texts.join(" | ");
    if let Some(target) = setting["$ref"].as_str().and_then(|path| schema.pointer(path.strip_prefix('#')?)) {
        return inner(target);
    }
    if let Some(values) = setting["enum"].as_array() {
        return either(values.iter().map(Json::to_string).collect());
    }
    if let Some(choices) = setting["oneOf"].as_array().or(setting["anyOf"].as_array()) {
        return either(choices.iter().map(inner).collect());
    }
    match (&setting["type"], setting.get("const")) {
        (_, Some(value)) => value.to_string(),
        (Json::String(name), _) if name == "array" => format!("list of {}", inner(&setting["items"])),
        (Json::String(name), _) if name == "object" => "table".into(),
        (Json::String(name), _) => setting["format"].as_str().unwrap_or(name).into(),
        (Json::Array(names), _) => either(names.iter().filter_map(Json::as_str).map(str::to_owned).collect()),
        _ => "any".into(),
    }
}
