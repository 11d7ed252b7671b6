//! `#[derive(Config)]`: a reader and a JSON Schema for a struct or an enum.

use crate::json;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Error, Field, Fields, Lit, LitStr, Result, Token, Type};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let body = match &input.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => of_struct(&data.fields)?,
        Data::Enum(data) => of_enum(data)?,
        _ => return Err(Error::new(input.ident.span(), "`Config` needs a struct with named fields, or an enum")),
    };
    let (name, summary) = (&input.ident, json::summary(&input.attrs));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        const _: () = {
            use ::sluice_sdk::__private as __sdk;

            impl #parameters ::sluice_sdk::Config for #name #arguments #bounds {
                const SUMMARY: &'static str = #summary;
                #body
            }
        };
    })
}

fn of_enum(data: &DataEnum) -> Result<TokenStream> {
    if let Some(variant) = data.variants.iter().find(|variant| !variant.fields.is_empty()) {
        return Err(Error::new(variant.span(), "a variant of a `Config` enum is one word, and has no fields"));
    }
    let variants = data.variants.iter().map(|variant| &variant.ident);
    let words: Vec<_> = variants.clone().map(|variant| kebab_case(&variant.unraw().to_string())).collect();
    let schema = format!(r#""type":"string","enum":{}"#, json::strings(&words));
    let indices = 0..words.len();
    Ok(quote! {
        const SCHEMA: __sdk::Text = __sdk::Text::Plain(#schema);

        fn read(value: &::sluice_sdk::Value, path: &str) -> ::sluice_sdk::Result<Self> {
            match __sdk::choice(value, path, &[#(#words),*])? {
                #(#indices => ::core::result::Result::Ok(Self::#variants {}),)*
                _ => ::core::unreachable!(),
            }
        }
    })
}

fn kebab_case(name: &str) -> String {
    let mut word = String::new();
    for character in name.chars() {
        if character.is_uppercase() && !word.is_empty() {
            word.push('-');
        }
        word.extend(character.to_lowercase());
    }
    word
}

enum Fallback {
    None,
    OfType,
    /// As JSON, and as an expression.
    Literal(String, Lit),
}

struct Setting<'a> {
    field: &'a Field,
    name: String,
    fallback: Fallback,
    argument: Option<String>,
    skip: bool,
}

impl<'a> Setting<'a> {
    fn parse(field: &'a Field) -> Result<Self> {
        let name = field.ident.as_ref().map(|name| name.unraw().to_string()).unwrap_or_default();
        let mut setting = Self { field, name, fallback: Fallback::None, argument: None, skip: false };
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("config")) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("skip") {
                    setting.skip = true;
                } else if option.path.is_ident("argument") {
                    setting.argument = Some(option.value()?.parse::<LitStr>()?.value());
                } else if !option.path.is_ident("default") {
                    return Err(option.error("expected `default`, `argument` or `skip`"));
                } else if option.input.peek(Token![=]) {
                    setting.fallback = literal(option.value()?.parse()?)?;
                } else {
                    setting.fallback = Fallback::OfType;
                }
                Ok(())
            })?;
        }
        Ok(setting)
    }

    fn is_required(&self) -> bool {
        let Type::Path(path) = &self.field.ty else { return matches!(self.fallback, Fallback::None) };
        matches!(self.fallback, Fallback::None) && path.path.segments.last().is_none_or(|last| last.ident != "Option")
    }

    /// The field's initialiser, from the entry `name` of the table `from`.
    fn read(&self, from: TokenStream, name: &str) -> TokenStream {
        let (field, span) = (&self.field.ident, self.field.ty.span());
        match &self.fallback {
            _ if self.skip => quote_spanned!(span=> #field: ::core::default::Default::default()),
            Fallback::None => quote!(#field: #from.required(#name)?),
            Fallback::OfType => quote!(#field: #from.optional(#name)?.unwrap_or_default()),
            Fallback::Literal(_, Lit::Int(number)) => {
                quote!(#field: #from.or(#name, ::sluice_sdk::Value::Int(#number))?)
            }
            Fallback::Literal(_, other) => quote!(#field: #from.or(#name, ::sluice_sdk::Value::from(#other))?),
        }
    }

    fn schema(&self, first: bool) -> TokenStream {
        let (comma, name) = (if first { "" } else { "," }, json::string(&self.name));
        let mut before = format!(r#"{comma}{name}:{{"description":{},"#, json::summary(&self.field.attrs));
        if let Fallback::Literal(default, _) = &self.fallback {
            before += &format!(r#""default":{default},"#);
        }
        if let Some(argument) = &self.argument {
            before += &format!(r#""argument":{},"#, json::string(argument));
        }
        let kind = &self.field.ty;
        quote!(__sdk::Text::Plain(#before), <#kind as ::sluice_sdk::Config>::SCHEMA, __sdk::Text::Plain("}"))
    }
}

fn literal(literal: Lit) -> Result<Fallback> {
    let json = match &literal {
        Lit::Str(text) => json::string(&text.value()),
        Lit::Int(number) => number.base10_parse::<i64>()?.to_string(),
        Lit::Float(number) => number.base10_parse::<f64>()?.to_string(),
        Lit::Bool(flag) => flag.value.to_string(),
        other => return Err(Error::new(other.span(), "expected text, a number, `true` or `false`")),
    };
    Ok(Fallback::Literal(json, literal))
}

fn of_struct(fields: &Fields) -> Result<TokenStream> {
    let all = fields.iter().map(Setting::parse).collect::<Result<Vec<_>>>()?;
    let settings = || all.iter().filter(|setting| !setting.skip);
    let names = settings().map(|setting| &setting.name);
    let required: Vec<_> = settings().filter(|it| it.is_required()).map(|it| it.name.clone()).collect();
    let head = format!(r#""type":"object","additionalProperties":false,"required":{},"#, json::strings(&required));
    let properties = settings().enumerate().map(|(index, setting)| setting.schema(index == 0));
    let from_config = all.iter().map(|setting| setting.read(quote!(_config), &setting.name));
    let from_arguments = all.iter().map(|setting| match &setting.argument {
        Some(argument) => setting.read(quote!(_arguments), argument),
        None => setting.read(quote!(_nothing), &setting.name),
    });
    Ok(quote! {
        const SCHEMA: __sdk::Text = __sdk::Text::Joined(&[
            __sdk::Text::Plain(#head),
            __sdk::Text::Plain("\"properties\":{"),
            #(#properties,)*
            __sdk::Text::Plain("}"),
        ]);

        fn read(value: &::sluice_sdk::Value, path: &str) -> ::sluice_sdk::Result<Self> {
            let _config = __sdk::Fields::new(value, path, &[#(#names),*])?;
            ::core::result::Result::Ok(Self { #(#from_config,)* })
        }

        fn read_arguments(arguments: &::sluice_sdk::Value) -> ::sluice_sdk::Result<Self> {
            let _arguments = __sdk::Fields::arguments(arguments);
            let _nothing = __sdk::Fields::arguments(&::sluice_sdk::Value::Null);
            ::core::result::Result::Ok(Self { #(#from_arguments,)* })
        }
    })
}
