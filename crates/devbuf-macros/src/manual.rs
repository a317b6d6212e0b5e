//! Turns a page of devbuf's manual into rustdoc, where its files have other addresses.

use std::path::Path;

use syn::{Error, LitStr, Result};

pub(crate) fn page(path: &LitStr) -> Result<String> {
    let root = std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
    let text = std::fs::read_to_string(Path::new(&root).join(path.value()))
        .map_err(|error| Error::new(path.span(), error))?;
    let (mut page, mut rest) = (String::new(), &text[..]);
    while let Some((before, after)) = rest.split_once("](")
        && let Some((target, after)) = after.split_once(')')
    {
        page += before;
        if target.starts_with("../") || target.ends_with(".svg") {
            // The repository's other files are not among rustdoc's, so only the text is kept.
            if let Some(bracket) = page.rfind('[') {
                page.remove(bracket);
            }
        } else if let Some((name, anchor)) = target.split_once(".md") {
            page += &format!("](../{}/index.html{anchor})", name.replace('-', "_"));
        } else {
            page += &format!("]({target})");
        }
        rest = after;
    }
    Ok(page + rest)
}
