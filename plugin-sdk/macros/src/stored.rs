//! `#[derive(Stored)]`: a struct as its fields, each after its length.

use crate::json;
use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DataStruct, DeriveInput, Error, Fields, Result};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(Error::new(input.ident.span(), "`Stored` needs a struct with named fields"));
    };
    let names = Vec::from_iter(fields.named.iter().filter_map(|field| field.ident.as_ref()));
    let kinds = fields.named.iter().map(|field| &field.ty);
    let head = |(index, name): (usize, &&syn::Ident)| {
        format!("{}[{},", if index == 0 { "" } else { "," }, json::string(&name.unraw().to_string()))
    };
    let (name, heads) = (&input.ident, names.iter().enumerate().map(head));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        const _: () = {
            use ::sluice_sdk::__private as __sdk;

            impl #parameters ::sluice_sdk::Stored for #name #arguments #bounds {
                const SHAPE: __sdk::Text = __sdk::Text::Joined(&[
                    __sdk::Text::Plain("{\"fields\":["),
                    #(__sdk::Text::Plain(#heads), <#kinds as ::sluice_sdk::Stored>::SHAPE, __sdk::Text::Plain("]"),)*
                    __sdk::Text::Plain("]}"),
                ]);

                fn store(&self, out: &mut ::std::vec::Vec<u8>) {
                    #(__sdk::store_field(&self.#names, out);)*
                }

                fn load(mut bytes: &[u8]) -> ::core::option::Option<Self> {
                    let value = Self { #(#names: __sdk::load_field(&mut bytes)?,)* };
                    bytes.is_empty().then_some(value)
                }
            }
        };
    })
}
