//! Reads a module's manifest and checks its imports and exports against the ABI, without touching its code.

use crate::error::Refusal;
use crate::imports::SIGNATURES;
use crate::javascript;
use crate::limits::{MAX_MANIFEST_BYTES, MAX_MODULE_BYTES};
use sluice_abi::{Attachment, CONFIGURE_EXPORT, FORGET_EXPORT, HOOK_EXPORT_PREFIX, Hook, IMPORT_MODULE};
use sluice_engine::Manifest;
use wasmparser::{Chunk, Encoding, Export, ExternalKind, FuncType, Import, Parser, Payload, TypeRef, ValType};

const MAX_NAME_BYTES: usize = 64;

/// The manifest of a module that fits the ABI.
pub fn check(wasm: &[u8]) -> Result<Manifest, Refusal> {
    if wasm.len() > MAX_MODULE_BYTES {
        return Err(Refusal::TooLarge);
    }
    if !wasm.starts_with(b"\0asm") {
        return Err(Refusal::NotWasm);
    }
    let outline = Outline::read(wasm)?;
    // The version comes first: it explains whatever else does not fit.
    let manifest = match outline.manifests[..] {
        [json] => parse_manifest(json)?,
        [] => return Err(Refusal::NoManifest),
        _ => return Err(Refusal::BadManifest("there is more than one".into())),
    };
    outline.imports.iter().try_for_each(|import| outline.check_import(import))?;
    outline.check_exports(&manifest)?;
    Ok(manifest)
}

#[derive(Default)]
struct Outline<'a> {
    manifests: Vec<&'a [u8]>,
    types: Vec<FuncType>,
    imports: Vec<Import<'a>>,
    /// The type of each function, the imported ones first.
    functions: Vec<u32>,
    exports: Vec<Export<'a>>,
}

impl<'a> Outline<'a> {
    fn read(mut rest: &'a [u8]) -> Result<Self, Refusal> {
        // The parser tells a component apart only if it was built to read them.
        if rest.get(6..8) == Some(&[1, 0]) {
            return Err(Refusal::Component);
        }
        let truncated = || Refusal::Invalid("it ends too soon".into());
        let (mut outline, mut parser) = (Self::default(), Parser::new(0));
        loop {
            let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? else { return Err(truncated()) };
            rest = &rest[consumed..];
            match payload {
                Payload::End(_) => return Ok(outline),
                Payload::CodeSectionStart { size, .. } => {
                    parser.skip_section();
                    rest = rest.get(size as usize..).ok_or_else(truncated)?;
                }
                section => outline.add(section)?,
            }
        }
    }

    fn add(&mut self, section: Payload<'a>) -> Result<(), Refusal> {
        match section {
            Payload::Version { encoding: Encoding::Component, .. } => return Err(Refusal::Component),
            Payload::TypeSection(types) => self.types = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?,
            Payload::ImportSection(imports) => {
                self.imports = imports.into_imports().collect::<Result<_, _>>()?;
                let function = |import: &Import| if let TypeRef::Func(ty) = import.ty { Some(ty) } else { None };
                self.functions.extend(self.imports.iter().filter_map(function));
            }
            Payload::FunctionSection(types) => self.functions.extend(types.into_iter().collect::<Result<Vec<_>, _>>()?),
            Payload::ExportSection(exports) => self.exports = exports.into_iter().collect::<Result<_, _>>()?,
            Payload::CustomSection(custom) if custom.name() == sluice_abi::MANIFEST_SECTION => {
                self.manifests.push(custom.data());
            }
            _ => {}
        }
        Ok(())
    }

    fn describe_type(&self, index: Option<u32>) -> String {
        let ty = index.and_then(|index| self.types.get(index as usize));
        ty.map_or_else(|| "a function of no type".into(), |ty| describe(ty.params(), ty.results()))
    }

    fn check_import(&self, import: &Import) -> Result<(), Refusal> {
        if javascript::is_import_module(import.module) && matches!(import.ty, TypeRef::Func(_)) {
            return Ok(());
        }
        let name = format!("{}.{}", import.module, import.name);
        let known = SIGNATURES.iter().find(|known| import.module == IMPORT_MODULE && known.name == import.name);
        let (Some(known), TypeRef::Func(ty)) = (known, import.ty) else { return Err(Refusal::ForbiddenImport(name)) };
        let (found, expected) = (self.describe_type(Some(ty)), describe(known.params, known.results));
        if found == expected { Ok(()) } else { Err(Refusal::ImportType { name, found, expected }) }
    }

    fn check_exports(&self, manifest: &Manifest) -> Result<(), Refusal> {
        self.check_export("memory", "a memory")?;
        let entry = describe(&[ValType::I32], &[]);
        self.check_export(CONFIGURE_EXPORT, &entry)?;
        self.check_export(FORGET_EXPORT, &entry)?;
        for hook in &manifest.hooks {
            self.check_export(&format!("{HOOK_EXPORT_PREFIX}{hook}"), &entry)?;
        }
        // A hook that is never called would let messages by unseen.
        let listed = |hook: &str| manifest.hooks.iter().any(|listed| listed == hook);
        let unlisted = |name: &&str| name.strip_prefix(HOOK_EXPORT_PREFIX).is_some_and(|hook| !listed(hook));
        let name = self.exports.iter().map(|export| export.name).find(unlisted);
        name.map_or(Ok(()), |name| Err(Refusal::UnlistedHook(name.into())))
    }

    fn check_export(&self, name: &str, expected: &str) -> Result<(), Refusal> {
        let export = self.exports.iter().find(|export| export.name == name);
        let export = export.ok_or_else(|| Refusal::MissingExport(name.into()))?;
        let found = match export.kind {
            ExternalKind::Func => self.describe_type(self.functions.get(export.index as usize).copied()),
            other => format!("a {other:?}").to_lowercase(),
        };
        if found == expected {
            return Ok(());
        }
        Err(Refusal::ExportType { name: name.into(), found, expected: expected.into() })
    }
}

fn describe(params: &[ValType], results: &[ValType]) -> String {
    let list = |types: &[ValType]| Vec::from_iter(types.iter().map(ValType::to_string)).join(", ");
    format!("({}) -> ({})", list(params), list(results))
}

fn parse_manifest(json: &[u8]) -> Result<Manifest, Refusal> {
    if json.len() > MAX_MANIFEST_BYTES {
        return Err(Refusal::ManifestTooLarge);
    }
    let bad = |error: serde_json::Error| Refusal::BadManifest(error.to_string());
    let json: serde_json::Value = serde_json::from_slice(json).map_err(bad)?;
    match json.get("abi") {
        Some(abi) if *abi == sluice_abi::VERSION => {}
        Some(abi) => return Err(Refusal::UnknownAbi(abi.to_string())),
        None => return Err(Refusal::BadManifest("`abi` is missing".into())),
    }
    let manifest = serde_json::from_value(json).map_err(bad)?;
    check_manifest(&manifest).map_err(Refusal::BadManifest)?;
    Ok(manifest)
}

fn check_manifest(manifest: &Manifest) -> Result<(), String> {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    if !(1..=MAX_NAME_BYTES).contains(&manifest.name.len()) || !manifest.name.chars().all(plain) {
        return Err(format!("`name` must be 1 to {MAX_NAME_BYTES} ASCII letters, digits, '-', '_' or '.'"));
    }
    if let Some(hook) = manifest.hooks.iter().find(|hook| Hook::from_name(hook).is_none()) {
        return Err(format!("unknown hook {hook:?} in `hooks`"));
    }
    if let Some(hook) = manifest.reads_body.iter().find(|hook| !manifest.hooks.contains(hook)) {
        return Err(format!("{hook:?} is in `reads_body` but not in `hooks`"));
    }
    if let Some(kind) = manifest.attaches.iter().find(|kind| Attachment::from_name(kind).is_none()) {
        return Err(format!("unknown value {kind:?} in `attaches`; expected \"queues\", \"exchanges\" or \"users\""));
    }
    const ROUTINGS: [&str; 4] = ["direct", "fanout", "topic", "headers"];
    for exchange_type in &manifest.exchange_types {
        let (name, routes_as) = (exchange_type.name.as_str(), exchange_type.routes_as.as_str());
        if name.is_empty() || ROUTINGS.contains(&name) {
            return Err(format!("{name:?} cannot name an exchange type"));
        }
        if !ROUTINGS.contains(&routes_as) && !routes_as.starts_with("argument:") {
            return Err(format!(
                "unknown `routes_as` {routes_as:?}; expected {} or argument:NAME",
                ROUTINGS.join(", ")
            ));
        }
    }
    Ok(())
}
