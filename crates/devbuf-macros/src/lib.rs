//! The attributes of `devbuf::kernel`, which documents them. Depend on `devbuf`, not on this crate.
//!
//! A function's body is rewritten once, to be generic over a *target*. On one target its values are
//! numbers, and rustc compiles it for the CPU. On the other, running it writes a GPU kernel.

#![forbid(unsafe_code)]

mod body;
mod calls;
mod facts;
mod flow;
mod function;
mod kernel;
mod manual;
mod places;
mod types;

use proc_macro::TokenStream;
use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::Span;
use syn::parse::Parser;
use syn::{Ident, ItemFn, Path, Result, parse_quote};

/// Makes a function a kernel: it runs once for each element of its outputs, on their device.
///
/// A crate that has devbuf only through another writes `#[kernel(crate = other::devbuf)]`.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, kernel::expand)
}

/// Makes a function that kernels and other helpers can call, from any crate.
///
/// It takes the same option as `#[kernel]`.
#[proc_macro_attribute]
pub fn helper(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, function::expand_helper)
}

#[doc(hidden)]
#[proc_macro]
pub fn manual_page(path: TokenStream) -> TokenStream {
    let page = syn::parse(path).and_then(|path| manual::page(&path));
    (page.map_or_else(syn::Error::into_compile_error, |page| quote::quote!(#page))).into()
}

fn expand(
    options: TokenStream,
    item: TokenStream,
    with: fn(&Path, &ItemFn) -> Result<proc_macro2::TokenStream>,
) -> TokenStream {
    devbuf_path(options)
        .and_then(|devbuf| with(&devbuf, &syn::parse(item)?))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// What the user's crate calls devbuf.
fn devbuf_path(options: TokenStream) -> Result<Path> {
    let mut given = None;
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("crate") {
            return Err(option.error("the only option is `crate = path::to::devbuf`"));
        }
        given = Some(option.value()?.parse()?);
        Ok(())
    });
    parser.parse(options)?;
    Ok(given.unwrap_or_else(|| match crate_name("devbuf") {
        Ok(FoundCrate::Name(name)) => {
            let name = Ident::new(&name, Span::call_site());
            parse_quote!(::#name)
        }
        _ => parse_quote!(::devbuf),
    }))
}

/// Fails at `tokens`. The message says what to write instead.
fn refuse<T>(tokens: impl quote::ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}

/// A variable that the user's code cannot name.
fn private(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
