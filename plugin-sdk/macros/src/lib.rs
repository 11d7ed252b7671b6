//! The macros of the Sluice plugin SDK. `sluice-sdk` documents and re-exports them.

mod config;
mod interceptor;
mod json;
mod printing;
mod stored;

use proc_macro::TokenStream;
use syn::parse_macro_input;

#[proc_macro_derive(Config, attributes(config))]
pub fn derive_config(input: TokenStream) -> TokenStream {
    config::derive(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_derive(Stored)]
pub fn derive_stored(input: TokenStream) -> TokenStream {
    stored::derive(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_attribute]
pub fn interceptor(options: TokenStream, item: TokenStream) -> TokenStream {
    let block: syn::ItemImpl = parse_macro_input!(item);
    let plugin = interceptor::expand(options.into(), &block).unwrap_or_else(syn::Error::into_compile_error);
    let block = printing::redirect(quote::quote!(#block));
    quote::quote!(#block #plugin).into()
}
