//! What kernels and helpers share: a function that is generic over the target.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::visit::Visit;
use syn::{
    Attribute, FnArg, GenericParam, Generics, Ident, ItemFn, PatType, Path, Result, ReturnType,
    parse_quote,
};

use crate::body::Body;
use crate::types::{Form, Types};
use crate::{private, refuse};

/// Finds a `cfg`, which would not survive the rewriting of the code that it is on.
struct Conditions<'a>(Option<&'a Attribute>);

impl<'a> Visit<'a> for Conditions<'a> {
    fn visit_attribute(&mut self, attribute: &'a Attribute) {
        if attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr") {
            self.0.get_or_insert(attribute);
        }
    }
}

/// The parameters, once the function is known to be one that can be translated.
pub fn parameters(function: &ItemFn) -> Result<Vec<&PatType>> {
    let signature = &function.sig;
    let (constness, asyncness) = (&signature.constness, &signature.asyncness);
    let (unsafety, abi) = (&signature.unsafety, &signature.abi);
    let qualifiers = quote!(#constness #asyncness #unsafety #abi);
    if !qualifiers.is_empty() {
        return refuse(qualifiers, "write a plain `fn`");
    }
    if let Some(lifetime) = signature.generics.lifetimes().next() {
        return refuse(lifetime, "leave the lifetimes out");
    }
    let mut conditions = Conditions(None);
    conditions.visit_signature(signature);
    conditions.visit_block(&function.block);
    if let Some(attribute) = conditions.0 {
        return refuse(
            attribute,
            "put `cfg` on the whole function, or on a `const` outside it that an `if` tests",
        );
    }
    let typed = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(parameter) => Ok(parameter),
        FnArg::Receiver(_) => refuse(input, "write a free function, with no `self`"),
    });
    typed.collect()
}

/// The arguments that pass `generics` on.
pub fn generic_names(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(ty) => &ty.ident,
        GenericParam::Const(constant) => &constant.ident,
        GenericParam::Lifetime(lifetime) => &lifetime.lifetime.ident,
    });
    names.collect()
}

/// Writes `function` for any target, from its `head` (`fn name`) on. `type_of` gives the new type
/// of a parameter once the body has been seen.
pub fn rewrite(
    body: &mut Body<'_>,
    function: &ItemFn,
    head: TokenStream,
    receiver: TokenStream,
    type_of: impl Fn(&Body<'_>, &PatType) -> Result<TokenStream>,
) -> Result<TokenStream> {
    let (k, cx) = (body.types.support(Span::call_site()), private("cx"));
    let (mut patterns, mut variables, mut written) = (Vec::new(), Vec::new(), Vec::new());
    let parameters = parameters(function)?;
    for parameter in &parameters {
        let (pattern, declared) = body.parameter(&parameter.pat, &Form::of(&parameter.ty)?)?;
        patterns.push(pattern);
        variables.push(declared);
        written.push(&parameter.ty);
    }
    let result = match &function.sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => body.types.value(ty)?,
    };
    let statements = body.function(&result, |body| body.block(&function.block))?;
    let types = parameters.iter().map(|parameter| type_of(body, parameter));
    let types = types.collect::<Result<Vec<_>>>()?;

    let mut generics = function.sig.generics.clone();
    generics.params.push(parse_quote!(DevbufTarget: #k::Target));
    let (generics, _, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[cfg_attr(not(debug_assertions), inline(always))]
        #[allow(unused_braces, unused_imports, unused_labels, unused_mut, unused_parens)]
        #[allow(clippy::all, clippy::pedantic)]
        #head #generics(#receiver #cx: &DevbufTarget, #(#patterns: #types),*) -> #result #bounds {
            use #k::Fixed as _;
            // So that the imports of `Row` and the like count as used.
            #(let _: ::core::marker::PhantomData<#written>;)*
            #(#variables)*
            #statements
        }
    })
}

/// A helper is a function that gives a value of a type of its own, whose `call` is the body. A
/// call of any other function then fails a trait bound, with our message.
pub fn expand_helper(devbuf: &Path, function: &ItemFn) -> Result<TokenStream> {
    let types = Types::new(devbuf, &function.sig.generics);
    let (attributes, visibility, name) = (&function.attrs, &function.vis, &function.sig.ident);
    let call = rewrite(
        &mut Body::new(&types, Some(name)),
        function,
        quote!(#[doc(hidden)] pub fn call),
        quote!(self,),
        |body, parameter| body.types.value(&parameter.ty),
    )?;
    let k = types.support(Span::call_site());
    let blanks = function
        .sig
        .inputs
        .iter()
        .map(|_| quote!(_: #k::OnlyInAKernel));
    Ok(quote! {
        #(#attributes)*
        #[allow(clippy::too_many_arguments)]
        #visibility fn #name(#(#blanks),*) -> #name {
            #name {}
        }

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, Default)]
        #visibility struct #name {}

        impl #k::Helper for #name {}

        impl #name {
            #call
        }
    })
}
