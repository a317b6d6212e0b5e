//! What the types that the user writes stand for.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericArgument, Generics, Ident, Path, PathArguments, Result, Type};

use crate::refuse;

/// How a parameter is written, with the type of its elements. Ranks are constant expressions.
pub enum Form<'a> {
    Element(&'a Type),
    ElementMut(&'a Type),
    Row(&'a Type),
    RowMut(&'a Type),
    Array(&'a Type, TokenStream),
    Atomics(&'a Type, TokenStream),
}

impl<'a> Form<'a> {
    pub fn of(ty: &'a Type) -> Result<Self> {
        let array = |element, rank| match applied(element, "Atomic").as_deref() {
            Some([GenericArgument::Type(element)]) => Self::Atomics(element, rank),
            _ => Self::Array(element, rank),
        };
        if let Type::Reference(reference) = bare(ty) {
            return match (bare(&reference.elem), reference.mutability) {
                (Type::Slice(slice), None) => Ok(array(&slice.elem, quote!(1))),
                (Type::Slice(_), Some(_)) => refuse(
                    ty,
                    "an instance can write only what it owns: take `&mut T` for its element, \
                     `RowMut<T>` for its row, or `&[Atomic<T>]` to share an array",
                ),
                (element, Some(_)) => Ok(Self::ElementMut(element)),
                (_, None) => Ok(Self::Element(ty)),
            };
        }
        if let Some(arguments) = applied(ty, "Array") {
            return match arguments[..] {
                [GenericArgument::Type(element), rank] => Ok(array(element, quote!(#rank))),
                _ => refuse(ty, "give an element type and a rank, as in `Array<f32, 2>`"),
            };
        }
        let (row, row_mut) = (applied(ty, "Row"), applied(ty, "RowMut"));
        Ok(match (row.as_deref(), row_mut.as_deref()) {
            (Some([GenericArgument::Type(element)]), _) => Self::Row(element),
            (_, Some([GenericArgument::Type(element)])) => Self::RowMut(element),
            _ => Self::Element(ty),
        })
    }

    pub fn element(&self) -> &'a Type {
        match *self {
            Self::Element(element)
            | Self::ElementMut(element)
            | Self::Row(element)
            | Self::RowMut(element)
            | Self::Array(element, _)
            | Self::Atomics(element, _) => element,
        }
    }
}

/// Translates the types of one function.
pub struct Types {
    devbuf: Path,
    generics: Vec<Ident>,
}

impl Types {
    pub fn new(devbuf: &Path, generics: &Generics) -> Self {
        Self {
            devbuf: devbuf.clone(),
            generics: generics.type_params().map(|ty| ty.ident.clone()).collect(),
        }
    }

    /// The path of the support module. Errors in its use are shown at `span`.
    pub fn support(&self, span: Span) -> TokenStream {
        let devbuf = &self.devbuf;
        let respan = |mut token: TokenTree| {
            // It finds its crate by its span.
            if !matches!(&token, TokenTree::Ident(name) if name == "$crate") {
                token.set_span(span);
            }
            token
        };
        let path = quote!(#devbuf::kernel::support);
        path.into_iter().map(respan).collect()
    }

    /// The type in the rewritten body.
    pub fn value(&self, ty: &Type) -> Result<TokenStream> {
        let k = self.support(ty.span());
        match Form::of(ty)? {
            Form::Element(_) => {}
            Form::ElementMut(element) => return self.value(element).map(|ty| quote!(&mut #ty)),
            Form::Atomics(..) => {
                return refuse(
                    ty,
                    "only a kernel's own parameters can be atomic: return the value, and apply it there",
                );
            }
            form => {
                let element = self.value(form.element())?;
                return Ok(match form {
                    Form::Array(_, rank) => quote!(#k::Array<#element, DevbufTarget, #rank>),
                    Form::Row(_) => quote!(#k::Array<#element, DevbufTarget, 1>),
                    _ => quote!(#k::RowMut<#element, DevbufTarget>),
                });
            }
        }
        Ok(match bare(ty) {
            Type::Infer(_) => quote!(_),
            Type::Reference(reference) => self.value(&reference.elem).map(|ty| quote!(&#ty))?,
            Type::Tuple(tuple) => {
                let fields = tuple.elems.iter().map(|field| self.value(field));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                quote!((#(#fields,)*))
            }
            Type::Array(array) => {
                let (element, len) = (self.value(&array.elem)?, &array.len);
                quote!([#element; #len])
            }
            // Spelt out where it is generic, since nothing can be inferred through `Of`.
            Type::Path(_) if self.is_generic(ty.to_token_stream()) => {
                match applied(ty, "Complex").as_deref() {
                    Some([part]) => quote_spanned!(ty.span()=> #k::Complex<#part, DevbufTarget>),
                    _ => quote_spanned!(ty.span()=> #k::Value<#ty, DevbufTarget>),
                }
            }
            Type::Path(_) => quote_spanned!(ty.span()=> #k::Of<#ty, DevbufTarget>),
            _ => {
                return refuse(
                    ty,
                    "a kernel has no such type: use numbers, `bool`, `Complex`, tuples and fixed arrays",
                );
            }
        })
    }

    /// The element type of the buffers that a parameter takes.
    pub fn stored(&self, element: &Type) -> TokenStream {
        let devbuf = &self.devbuf;
        match name_of(element).as_deref() {
            Some("bool") => quote!(#devbuf::Bool),
            Some("usize") => quote!(u64),
            Some("isize") => quote!(i64),
            _ => quote!(#element),
        }
    }

    pub fn is_generic(&self, tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(name) => name == "_" || self.generics.contains(&name),
            TokenTree::Group(group) => self.is_generic(group.stream()),
            _ => false,
        })
    }
}

/// The type without the brackets that the user or a `macro_rules` put around it.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => bare(&inner.elem),
        Type::Paren(inner) => bare(&inner.elem),
        _ => ty,
    }
}

pub fn name_of(ty: &Type) -> Option<String> {
    match bare(ty) {
        Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

/// The arguments of `ty`, if it is written as `name<…>`.
fn applied<'a>(ty: &'a Type, name: &str) -> Option<Vec<&'a GenericArgument>> {
    let Type::Path(path) = bare(ty) else {
        return None;
    };
    let last = path.path.segments.last()?;
    match &last.arguments {
        PathArguments::AngleBracketed(list) if last.ident == name => {
            Some(list.args.iter().collect())
        }
        _ => None,
    }
}
