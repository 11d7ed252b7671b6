//! Has `println!` and its kin in a plugin's hooks mean the SDK's. The prelude cannot: a name from a glob import that is
//! also a macro of `std` is ambiguous.

use proc_macro2::{Group, Spacing, TokenStream, TokenTree};
use quote::quote_spanned;

const MACROS: [&str; 5] = ["print", "println", "eprint", "eprintln", "dbg"];

pub fn redirect(tokens: TokenStream) -> TokenStream {
    let (tokens, mut out) = (Vec::from_iter(tokens), TokenStream::new());
    for (at, token) in tokens.iter().enumerate() {
        match (token, &tokens[at + 1..]) {
            (TokenTree::Ident(name), [TokenTree::Punct(bang), TokenTree::Group(_), ..])
                if bang.as_char() == '!' && MACROS.iter().any(|it| name == it) && !ends_in_a_path(&tokens[..at]) =>
            {
                out.extend(quote_spanned!(name.span()=> ::sluice_sdk::#name));
            }
            (TokenTree::Group(group), _) => {
                let mut inner = Group::new(group.delimiter(), redirect(group.stream()));
                inner.set_span(group.span());
                out.extend([TokenTree::Group(inner)]);
            }
            _ => out.extend([token.clone()]),
        }
    }
    out
}

fn ends_in_a_path(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [.., TokenTree::Punct(first), TokenTree::Punct(second)]
        if (first.as_char(), first.spacing(), second.as_char()) == (':', Spacing::Joint, ':'))
}
