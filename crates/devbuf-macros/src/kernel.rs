//! Expands `#[kernel]` into a function that takes buffers and launches the body.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, ItemFn, Pat, PatType, Path, Result, ReturnType, Type, parse_quote};

use crate::body::Body;
use crate::function::{generic_names, parameters, rewrite};
use crate::types::{Form, Types, bare, name_of};
use crate::{private, refuse};

const MAX_PARAMETERS: usize = 32;

/// What one parameter adds to each part of the expansion.
struct Pieces {
    /// The type that the caller passes, and the marker that says whether that is a scalar.
    passed: TokenStream,
    marker: Option<Ident>,
    argument: TokenStream,
    description: TokenStream,
    /// The type of its accessor, which is bound once for many instances.
    accessor: TokenStream,
    /// What an instance does before the body, gives the body, and does afterwards.
    before: TokenStream,
    given: TokenStream,
    after: TokenStream,
}

pub fn expand(devbuf: &Path, function: &ItemFn) -> Result<TokenStream> {
    let parameters = parameters(function)?;
    check(function, &parameters)?;
    let types = Types::new(devbuf, &function.sig.generics);
    let mut body = Body::new(&types, None);
    let head = quote!(fn devbuf_body);
    let rewritten = rewrite(&mut body, function, head, quote!(), body_type)?;
    let pieces = parameters.iter().enumerate();
    let pieces = pieces.map(|(slot, parameter)| pieces_of(devbuf, &body, slot, parameter));
    let pieces = pieces.collect::<Result<Vec<_>>>()?;

    let (k, cx) = (types.support(Span::call_site()), private("cx"));
    let markers: Vec<_> = pieces.iter().filter_map(|p| p.marker.as_ref()).collect();
    let own = &function.sig.generics;
    let (own_names, own_types) = (generic_names(own), own.type_params().map(|ty| &ty.ident));
    let mut inner = own.clone();
    for parameter in &parameters {
        // `T: Float` does not show that a buffer can hold `Complex<T>`.
        let element = Form::of(&parameter.ty)?.element();
        if name_of(element).as_deref() == Some("Complex") && types.is_generic(quote!(#element)) {
            inner
                .make_where_clause()
                .predicates
                .push(parse_quote!(#element: #devbuf::Element));
        }
    }
    let mut outer = inner.clone();
    outer
        .params
        .push(parse_quote!(DevbufDevice: #devbuf::compute::Compute));
    for marker in &markers {
        inner.params.push(parse_quote!(#marker: #k::Passed));
        outer.params.push(parse_quote!(#marker: #k::Passed));
    }
    let ((inner, applied, bounds), (outer, ..)) = (inner.split_for_impl(), outer.split_for_impl());
    let turbofish = applied.as_turbofish();

    let names = parameters.iter().map(|parameter| name(parameter));
    let names = names.collect::<Result<Vec<_>>>()?;
    macro_rules! each {
        ($($field:ident)*) => { $(let $field = pieces.iter().map(|pieces| &pieces.$field);)* };
    }
    each!(passed argument description accessor before given after);
    let (slots, accessors) = (0..pieces.len(), (0..pieces.len()).map(accessor_name));
    let (attributes, visibility, kernel) = (&function.attrs, &function.vis, &function.sig.ident);
    let (title, facts) = (kernel.unraw().to_string(), body.facts.fields());
    Ok(quote! {
        #(#attributes)*
        #[allow(clippy::too_many_arguments)]
        #visibility fn #kernel #outer(#(#names: #passed),*) -> #devbuf::Result<()> #bounds {
            #rewritten

            struct DevbufKernel #inner(
                ::core::marker::PhantomData<(#(#own_types,)* #(#markers,)*)>
            ) #bounds;

            impl #inner #k::Kernel for DevbufKernel #applied #bounds {
                const SIGNATURE: &'static #k::Signature = &#k::Signature {
                    name: #title,
                    parameters: &[#(#description),*],
                    #facts
                };

                #[inline(always)]
                fn run<DevbufTarget: #k::Target>(#cx: &DevbufTarget) {
                    #(let #accessors = <#accessor>::bind(#cx, #slots);)*
                    #k::each(#cx, #[inline(always)] || {
                        #(#before)*
                        devbuf_body::<#(#own_names,)* DevbufTarget>(#cx, #(#given),*);
                        #(#after)*
                    });
                }
            }

            #k::launch::<DevbufKernel #turbofish, DevbufDevice>(&mut [#(#argument),*])
        }
    })
}

fn check(function: &ItemFn, parameters: &[&PatType]) -> Result<()> {
    if let ReturnType::Type(_, ty) = &function.sig.output {
        return refuse(
            ty,
            "a kernel returns nothing: write to a `&mut` parameter, or mark the function \
             `#[helper]` if kernels are to call it",
        );
    }
    if let Some(extra) = parameters.get(MAX_PARAMETERS) {
        let message =
            format!("a kernel has at most {MAX_PARAMETERS} parameters: put some in one array");
        return refuse(extra, message);
    }
    let mut has_output = false;
    for parameter in parameters {
        let form = Form::of(&parameter.ty)?;
        has_output |= matches!(
            form,
            Form::ElementMut(_) | Form::RowMut(_) | Form::Atomics(..)
        );
        if !matches!(bare(form.element()), Type::Path(_)) {
            return refuse(
                form.element(),
                "a kernel's parameter is `T`, `&mut T`, `&[T]`, `Array<T, N>`, `Row<T>`, \
                 `RowMut<T>` or an array of `Atomic<T>`, where `T` is a number, `Bool` or `Complex`",
            );
        }
    }
    if !has_output {
        return refuse(
            &function.sig.ident,
            "this kernel writes nothing: give it a `&mut T`, a `RowMut<T>` or a `&[Atomic<T>]`",
        );
    }
    Ok(())
}

fn name(parameter: &PatType) -> Result<&Ident> {
    match &*parameter.pat {
        Pat::Ident(pattern) => Ok(&pattern.ident),
        other => refuse(other, "give the parameter a name, for errors to use"),
    }
}

fn accessor_name(slot: usize) -> Ident {
    private(&format!("parameter{slot}"))
}

fn body_type(body: &Body<'_>, parameter: &PatType) -> Result<TokenStream> {
    let Form::Atomics(element, rank) = Form::of(&parameter.ty)? else {
        return body.types.value(&parameter.ty);
    };
    let (k, element) = (
        body.types.support(element.span()),
        body.types.value(element)?,
    );
    Ok(quote!(#k::Atomics<#element, DevbufTarget, #rank>))
}

fn pieces_of(devbuf: &Path, body: &Body<'_>, slot: usize, parameter: &PatType) -> Result<Pieces> {
    let (form, name) = (Form::of(&parameter.ty)?, name(parameter)?);
    let (span, title) = (parameter.ty.span(), name.unraw().to_string());
    let (k, cx, this) = (body.types.support(span), private("cx"), accessor_name(slot));
    let element = form.element();
    let (stored, value) = (body.types.stored(element), body.types.value(element)?);
    let describe = |kind| quote_spanned!(span=> #k::Parameter::new::<#stored>(#title, #kind));
    let reads = Pieces {
        passed: quote!(&(impl #devbuf::AsView<#stored, DevbufDevice> + ?Sized)),
        marker: None,
        argument: quote!(#k::Argument::reading::<#stored>(#name)),
        description: describe(quote!(#k::Kind::Row)),
        accessor: body_type(body, parameter)?,
        before: quote!(),
        given: quote!(#this),
        after: quote!(),
    };
    let passed = quote!(&mut (impl #devbuf::AsViewMut<#stored, DevbufDevice> + ?Sized));
    let argument = quote!(#k::Argument::writing::<#stored>(#name));
    let accessor = quote!(#k::Element<#value, DevbufTarget>);
    Ok(match form {
        Form::Row(_) => reads,
        Form::Array(_, rank) => Pieces {
            description: describe(quote!(#k::Kind::Array(#rank))),
            ..reads
        },
        Form::RowMut(_) => Pieces {
            passed,
            argument,
            description: describe(quote!(#k::Kind::RowMut)),
            given: quote!(#this.lend()),
            ..reads
        },
        Form::Atomics(_, rank) => {
            let update = body.update_of(name)?;
            Pieces {
                passed,
                argument,
                description: describe(quote!(#k::Kind::Atomics(#rank, #k::BinaryOp::#update))),
                ..reads
            }
        }
        Form::ElementMut(_) => {
            let own = private(&format!("element{slot}"));
            let old = match body.facts.overwrites(slot) {
                true => quote!(#this.unread(#cx)),
                false => quote!(#this.get(#cx)),
            };
            Pieces {
                passed,
                argument,
                description: describe(quote!(#k::Kind::ElementMut)),
                accessor,
                before: quote!(let mut #own = #k::variable(#cx, #old);),
                given: quote!(&mut #own),
                after: quote!(#this.set(#cx, #own);),
                marker: None,
            }
        }
        Form::Element(_) if matches!(name_of(element).as_deref(), Some("usize" | "isize")) => {
            Pieces {
                passed: quote!(#element),
                argument: quote!(#k::Argument::scalar(#name as #stored)),
                description: describe(quote!(#k::Kind::Scalar)),
                accessor,
                given: quote!(#this.get(#cx)),
                ..reads
            }
        }
        Form::Element(_) => {
            let marker = format_ident!("DevbufPassed{slot}");
            Pieces {
                passed: quote!(impl #devbuf::kernel::Input<#stored, DevbufDevice, #marker>),
                argument: quote!(#k::Argument::input::<#stored, #marker>(&#name)),
                description: describe(quote!(<#marker as #k::Passed>::KIND)),
                marker: Some(marker),
                accessor,
                given: quote!(#this.get(#cx)),
                ..reads
            }
        }
    })
}
