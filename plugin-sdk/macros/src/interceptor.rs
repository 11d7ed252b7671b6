//! `#[interceptor]`: the manifest and the exports of a plugin.

use crate::json;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, Parser};
use syn::spanned::Spanned;
use syn::{Error, Ident, ImplItem, ItemImpl, Lit, LitInt, LitStr, Result, Token, Type};

const MESSAGE_HOOKS: [&str; 7] = ["publish", "enqueue", "place", "deliver", "settle", "remove", "restore"];
const ROUTINGS: [&str; 4] = ["direct", "fanout", "topic", "headers"];

#[derive(Default)]
struct Options {
    name: Option<String>,
    attaches: Vec<String>,
    reads_body: Option<Vec<String>>,
    queue_arguments: Vec<String>,
    /// As JSON.
    exchange_types: Vec<String>,
    examples: Vec<String>,
    sole: Vec<String>,
    /// As JSON.
    invariants: Vec<String>,
    state_version: u32,
    /// Patterns of keys, and their values' types.
    state: Vec<(String, Type)>,
    tables: Vec<String>,
}

impl Options {
    fn add(&mut self, option: &ParseNestedMeta, hooks: &[String]) -> Result<()> {
        let text = || Ok::<_, Error>(option.value()?.parse::<LitStr>()?.value());
        match option.path.require_ident()?.to_string().as_str() {
            "name" => self.name = Some(text()?),
            "attaches" => self.attaches = words(option, &["queues", "exchanges", "users"].map(String::from))?,
            "reads_body" => self.reads_body = Some(words(option, hooks)?),
            "queue_argument" => self.queue_arguments.push(text()?),
            "exchange_type" => self.exchange_types.push(exchange_type(option)?),
            "sole" => self.sole.push(text()?),
            "state_version" => self.state_version = option.value()?.parse::<LitInt>()?.base10_parse()?,
            "state" => self.state.extend(state(option)?),
            "table" => self.tables.push(text()?),
            "invariant" => self.invariants.push(invariant(option)?),
            "example" => self.examples.push(text()?),
            _ => {
                let known = "`name`, `attaches`, `reads_body`, `queue_argument`, `exchange_type`, `sole`, \
                             `state_version`, `state`, `table`, `invariant` or `example`";
                return Err(option.error(format!("expected {known}")));
            }
        }
        Ok(())
    }
}

/// `= [a, b]`, where each is one of `known`.
fn words(option: &ParseNestedMeta, known: &[String]) -> Result<Vec<String>> {
    let (value, list);
    value = option.value()?;
    syn::bracketed!(list in value);
    let check = |word: Ident| match word.to_string() {
        text if known.contains(&text) => Ok(text),
        _ => Err(Error::new(word.span(), format!("expected one of: {}", known.join(", ")))),
    };
    list.parse_terminated(Ident::parse, Token![,])?.into_iter().map(check).collect()
}

/// `("name", routes_as = "fanout")`
fn exchange_type(option: &ParseNestedMeta) -> Result<String> {
    let inner;
    syn::parenthesized!(inner in option.input);
    let name: LitStr = inner.parse()?;
    if inner.parse::<Token![,]>().is_err() || inner.parse::<Ident>()? != "routes_as" {
        return Err(option.error(r#"expected `exchange_type("NAME", routes_as = "…")`"#));
    }
    inner.parse::<Token![=]>()?;
    let literal: LitStr = inner.parse()?;
    let routing = literal.value();
    if !ROUTINGS.contains(&routing.as_str()) && !routing.starts_with("argument:") {
        return Err(Error::new(literal.span(), format!("expected {} or argument:NAME", ROUTINGS.join(", "))));
    }
    Ok(format!(r#"{{"name":{},"routes_as":{}}}"#, json::string(&name.value()), json::string(&routing)))
}

/// `("pattern": Type, …)`
fn state(option: &ParseNestedMeta) -> Result<Vec<(String, Type)>> {
    let inner;
    syn::parenthesized!(inner in option.input);
    let entry = |input: syn::parse::ParseStream| {
        let (key, _) = (input.parse::<LitStr>()?, input.parse::<Token![:]>()?);
        Ok((key.value(), input.parse()?))
    };
    Ok(inner.parse_terminated(entry, Token![,])?.into_iter().collect())
}

/// `(rule, name = "text", name = 2)`. The test kit knows the rules.
fn invariant(option: &ParseNestedMeta) -> Result<String> {
    let inner;
    syn::parenthesized!(inner in option.input);
    let mut members = vec![format!(r#""rule":{}"#, json::string(&inner.parse::<Ident>()?.to_string()))];
    while inner.parse::<Option<Token![,]>>()?.is_some() && !inner.is_empty() {
        let (name, _) = (inner.parse::<Ident>()?, inner.parse::<Token![=]>()?);
        let value = match inner.parse()? {
            Lit::Str(text) => json::string(&text.value()),
            Lit::Int(number) => number.base10_digits().into(),
            other => return Err(Error::new(other.span(), "expected a string or a whole number")),
        };
        members.push(format!("{}:{value}", json::string(&name.to_string())));
    }
    Ok(format!("{{{}}}", members.join(",")))
}

/// The members of the manifest that need nothing of the plugin's type.
fn members(options: &Options, hooks: &[String]) -> String {
    let package = |variable| std::env::var(variable).unwrap_or_default();
    let package_name = package("CARGO_PKG_NAME");
    let name = options.name.as_deref().unwrap_or(package_name.strip_prefix("sluice-plugin-").unwrap_or(&package_name));
    let with_message = || hooks.iter().filter(|hook| MESSAGE_HOOKS.contains(&hook.as_str())).cloned().collect();
    let members = [
        ("name", json::string(name)),
        ("version", json::string(&package("CARGO_PKG_VERSION"))),
        ("hooks", json::strings(hooks)),
        ("reads_body", json::strings(&options.reads_body.clone().unwrap_or_else(with_message))),
        ("attaches", json::strings(&options.attaches)),
        ("queue_arguments", json::strings(&options.queue_arguments)),
        ("sole", json::strings(&options.sole)),
        ("state_version", options.state_version.to_string()),
        ("tables", json::strings(&options.tables)),
        ("exchange_types", format!("[{}]", options.exchange_types.join(","))),
    ];
    members.map(|(name, value)| format!(r#","{name}":{value}"#)).concat()
}

pub fn expand(arguments: TokenStream, block: &ItemImpl) -> Result<TokenStream> {
    if block.trait_.is_none() || !block.generics.params.is_empty() {
        return Err(Error::new(block.self_ty.span(), "expected `impl Interceptor for TYPE`, with no type parameters"));
    }
    let hook_of = |item: &ImplItem| match item {
        ImplItem::Fn(method) => method.sig.ident.to_string().strip_prefix("on_").map(String::from),
        _ => None,
    };
    let mut hooks: Vec<_> = block.items.iter().filter_map(hook_of).filter(|hook| !hook.is_empty()).collect();
    // To the broker, both ways are one hook.
    if hooks.iter().any(|hook| hook == "revert") {
        hooks.retain(|hook| hook != "revert" && hook != "migrate");
        hooks.push("migrate".into());
    }
    let mut options = Options::default();
    syn::meta::parser(|option| options.add(&option, &hooks)).parse2(arguments)?;
    if options.state_version == 0 && hooks.iter().any(|hook| hook == "migrate") {
        return Err(Error::new(block.self_ty.span(), "a migration needs `#[interceptor(state_version = …)]`, above 0"));
    }

    let plugin = &block.self_ty;
    let members = members(&options, &hooks) + r#","state":["#;
    let shapes = options.state.iter().enumerate().map(|(index, (key, kind))| {
        let head = format!(r#"{}{{"key":{},"value":"#, if index == 0 { "" } else { "," }, json::string(key));
        quote!(__sdk::Text::Plain(#head), <#kind as ::sluice_sdk::Stored>::SHAPE, __sdk::Text::Plain("}"))
    });
    let examples = format!(
        r#","config":{{"examples":[{}],"invariants":[{}],"#,
        options.examples.join(","),
        options.invariants.join(",")
    );
    let exports = hooks.iter().map(|hook| format_ident!("sluice_on_{hook}"));
    let variants = hooks.iter().map(|hook| format_ident!("{}", capitalized(hook)));
    Ok(quote! {
        const _: () = {
            use ::sluice_sdk::__private as __sdk;

            const __TEXT: __sdk::Text = __sdk::Text::Joined(&[
                __sdk::Text::Plain("{\"abi\":"),
                __sdk::Text::Digit(__sdk::VERSION),
                __sdk::Text::Plain(#members),
                #(#shapes,)*
                __sdk::Text::Plain("],\"description\":"),
                __sdk::Text::Plain(<#plugin as ::sluice_sdk::Config>::SUMMARY),
                __sdk::Text::Plain(#examples),
                <#plugin as ::sluice_sdk::Config>::SCHEMA,
                __sdk::Text::Plain("}}"),
            ]);
            const __MANIFEST: [u8; __TEXT.length()] = __TEXT.bytes();

            impl __sdk::Plugin for #plugin {
                const MANIFEST: &'static str = match ::core::str::from_utf8(&__MANIFEST) {
                    ::core::result::Result::Ok(text) => text,
                    ::core::result::Result::Err(_) => ::core::unreachable!(),
                };

                fn build() -> ::core::option::Option<Self> {
                    __sdk::build()
                }

                #[inline(always)]
                fn call(&mut self, hook: __sdk::Hook) {
                    __sdk::call(self, hook)
                }
            }

            ::sluice_sdk::__export!(#plugin, __MANIFEST, #(#exports #variants)*);
        };
    })
}

fn capitalized(word: &str) -> String {
    let mut characters = word.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
