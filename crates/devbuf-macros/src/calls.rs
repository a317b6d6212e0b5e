//! Rewrites calls: of helpers, of the kernel's own functions, and of a closed list of methods.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Expr, ExprCall, ExprMethodCall, ExprStruct, GenericArgument, Ident, Lit, Path, PathArguments,
    Result, ReturnType, Type, parse_quote,
};

use crate::body::{Binding, Body, bare};
use crate::refuse;

const CHEAP_METHODS: &str = "abs signum min max clamp floor ceil trunc fract round round_ties_even \
    sqrt copysign recip mul_add is_nan is_finite is_infinite to_bits count_ones leading_zeros \
    trailing_zeros rotate_left rotate_right wrapping_add wrapping_sub wrapping_mul wrapping_neg \
    conj norm_sqr scale unscale inv";
const COSTLY_METHODS: &str = "exp exp2 exp_m1 ln log2 log10 ln_1p sin cos sin_cos tan asin acos atan \
    sinh cosh tanh erf pow powf powi atan2 hypot norm arg";
/// Those that the host has a shortcut for.
const ANGLES: &str = "sin cos sin_cos tan";
const OTHER_SHORTCUTS: &str = "ln log2 log10 pow powf";
/// What a type has besides its methods.
const CONSTRUCTORS: &str = "lit zero one from_bits infinity neg_infinity nan epsilon min_value \
    max_value min_positive_value PI TAU E SQRT_2 LN_2 LN_10 LOG2_E FRAC_1_SQRT_2 FRAC_1_PI FRAC_PI_2 \
    new i from_polar";
const PRIMITIVES: &str = "bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f16 bf16 f32 f64";
const UPDATES: &str = "add min max and or xor";

/// Guesses at how many simple operations something takes.
const COSTLY: usize = 20;
const HELPER: usize = 64;

fn is_in(list: &str, name: &Ident) -> bool {
    list.split(' ').any(|listed| name == listed)
}

/// The path that `expr` calls, if its last name is `name`.
fn call_of<'a>(expr: &'a Expr, name: &str) -> Option<&'a ExprCall> {
    let Expr::Call(call) = bare(expr) else {
        return None;
    };
    let Expr::Path(path) = bare(&call.func) else {
        return None;
    };
    (path.path.segments.last()?.ident == name).then_some(call)
}

/// The method call that `expr` is, if it has this name.
fn method_of<'a>(expr: &'a Expr, name: &str) -> Option<&'a ExprMethodCall> {
    match bare(expr) {
        Expr::MethodCall(call) if call.method == name => Some(call),
        _ => None,
    }
}

impl Body<'_> {
    pub fn call(&mut self, call: &ExprCall) -> Result<TokenStream> {
        let ((k, cx), span) = (self.context(call.span()), call.span());
        let Expr::Path(function) = bare(&call.func) else {
            return refuse(&call.func, "call a `#[helper]` function by its name");
        };
        let mut path = function.path.clone();
        let last = path.segments.pop().expect("a path has a name").into_value();
        path.segments.pop_punct();
        let (name, arguments) = (&last.ident, self.exprs(&call.args)?);
        let owner: Option<Type> = match (&function.qself, path.segments.last()) {
            (Some(qualified), _) => Some((*qualified.ty).clone()),
            (None, Some(owner)) if is_type(&owner.ident) => Some(parse_quote!(#path)),
            _ => None,
        };
        if let Some(owner) = owner {
            return self.associated(&owner, name, &arguments);
        }
        if name == "across" {
            return refuse(
                call,
                "follow `across(n)` with `sum`, `product`, `min` or `max`",
            );
        }
        if name == "position" {
            self.note_position(call)?;
            return Ok(
                quote_spanned!(span=> { use #function as _; #k::position(#cx, #(#arguments),*) }),
            );
        }
        if function
            .path
            .get_ident()
            .is_some_and(|name| Some(name) == self.helper)
        {
            return refuse(call, "a helper cannot call itself: write a loop");
        }
        self.facts.cost += HELPER;
        self.facts.may_have_shortcuts = true;
        let generics = match &last.arguments {
            PathArguments::AngleBracketed(list) => {
                let generics = list.args.iter().map(|argument| match argument {
                    GenericArgument::Type(ty) if is_half(ty) => quote!(#k::Single<#ty>),
                    _ => quote!(#argument),
                });
                quote!(::<#(#generics,)* _>)
            }
            _ => quote!(),
        };
        let mut helper: Path = function.path.clone();
        helper
            .segments
            .last_mut()
            .expect("a path has a name")
            .arguments = PathArguments::None;
        let blanks = arguments.iter().map(|_| quote_spanned!(span=> #k::never()));
        Ok(
            quote_spanned!(span=> #k::helper(|| #helper(#(#blanks),*)).call #generics(#cx, #(#arguments),*)),
        )
    }

    fn note_position(&mut self, call: &ExprCall) -> Result<()> {
        if self.helper.is_some() {
            return refuse(
                call,
                "call `position` in the kernel, and pass the result to this helper",
            );
        }
        self.facts.uses_position = true;
        if let Some(Expr::Lit(axis)) = call.args.first().map(bare)
            && let Lit::Int(axis) = &axis.lit
        {
            self.facts.axes = self
                .facts
                .axes
                .max(axis.base10_parse::<usize>()?.saturating_add(1));
        }
        Ok(())
    }

    /// `owner::name(arguments)`.
    fn associated(
        &mut self,
        owner: &Type,
        name: &Ident,
        arguments: &[TokenStream],
    ) -> Result<TokenStream> {
        let ((k, cx), span) = (self.context(name.span()), name.span());
        let ty = match owner {
            Type::Path(path) if is_bare_complex(&path.path) => quote!(#k::Complex<_, DevbufTarget>),
            _ => self.types.value(owner)?,
        };
        if let [value] = arguments
            && is_in("from from_f32 from_f64", name)
        {
            return Ok(quote_spanned!(span=> (#value).cast::<#ty>()));
        }
        self.facts.has_angles |= name == "from_polar";
        self.facts.may_have_shortcuts |= name == "from_polar";
        let (target, last) = match is_in(CONSTRUCTORS, name) {
            true => (quote!(#cx,), None),
            false => (quote!(), self.count_method(name)?),
        };
        let mention = self.mention(owner);
        Ok(quote_spanned!(span=> { #mention <#ty>::#name(#target #(#arguments,)* #last) }))
    }

    /// Makes the import of `Complex` count as used.
    fn mention(&self, owner: &Type) -> Option<TokenStream> {
        let is_complex = matches!(owner, Type::Path(path) if is_bare_complex(&path.path));
        is_complex.then(|| quote!(let _: #owner<f32>;))
    }

    pub fn complex_literal(&mut self, literal: &ExprStruct) -> Result<TokenStream> {
        let path = &literal.path;
        if !is_bare_complex(path) || literal.rest.is_some() {
            return refuse(
                literal,
                "a kernel has no structs but `Complex`: use a tuple",
            );
        }
        let ((k, _), mention) = (
            self.context(literal.span()),
            self.mention(&parse_quote!(#path)),
        );
        let values = self.exprs(literal.fields.iter().map(|field| &field.expr))?;
        let members = literal.fields.iter().map(|field| &field.member);
        Ok(quote_spanned!(literal.span()=> { #mention #k::Complex { #(#members: #values),* } }))
    }

    pub fn method(&mut self, call: &ExprMethodCall) -> Result<TokenStream> {
        let (name, span) = (&call.method, call.method.span());
        let (k, cx) = self.context(span);
        if let Some(across) = call_of(&call.receiver, "across") {
            if !is_in("sum product min max", name) {
                return refuse(name, "`across(n)` has `sum`, `product`, `min` and `max`");
            }
            let is_of_row = across
                .args
                .first()
                .and_then(|len| method_of(len, "len"))
                .is_some();
            self.facts.has_loops |= !is_of_row || !self.lanes.is_empty();
            let (function, len, each) =
                (&across.func, self.exprs(&across.args)?, self.closure(call)?);
            return Ok(
                quote_spanned!(span=> { use #function as _; #k::Across::new(#(#len),*).#name(#cx, #each) }),
            );
        }
        if let Expr::Index(element) = bare(&call.receiver)
            && let Some((array, Binding::Atomics)) = self.binding(&element.expr)
        {
            self.note_update(array, name)?;
            let (index, values) = (self.expr(&element.index)?, self.exprs(&call.args)?);
            return Ok(quote_spanned!(span=> #array.#name(#cx, #index, #(#values),*)));
        }
        Ok(match name.to_string().as_str() {
            "fill" | "update" => {
                let (row, each) = (self.unread(&call.receiver)?, self.closure(call)?);
                match self.output(&call.receiver) {
                    Some(slot) if name == "fill" => self.facts.note_overwrite(slot),
                    Some(slot) => self.facts.note_read(slot),
                    None => {}
                }
                quote_spanned!(span=> #row.#name(#cx, #each))
            }
            "len" | "shape" if call.args.is_empty() => {
                let (array, name) = (
                    self.unread(&call.receiver)?,
                    format_ident!("devbuf_{name}", span = span),
                );
                quote_spanned!(span=> #array.#name(#cx))
            }
            "is_empty" if call.args.is_empty() => {
                let array = self.unread(&call.receiver)?;
                quote_spanned!(span=> #array.devbuf_len(#cx).eq(#k::literal(#cx, 0)))
            }
            "unwrap_or" => {
                let option =
                    method_of(&call.receiver, "copied").map_or(&*call.receiver, |it| &it.receiver);
                let Some(get) = method_of(option, "get") else {
                    return refuse(name, "`unwrap_or` can only follow `get(index)`");
                };
                self.note_probe(&get.receiver);
                let array = self.path_to(&get.receiver)?;
                let arguments = self.exprs(get.args.iter().chain(&call.args))?;
                quote_spanned!(span=> #array.at_or(#cx, #(#arguments),*))
            }
            "get" if !call.args.is_empty() => {
                return refuse(
                    name,
                    "give a default, as in `x.get(i).unwrap_or(0.0)`, or index with `x[i]`",
                );
            }
            "cast" => {
                let ty = match call.turbofish.as_ref().and_then(|list| list.args.first()) {
                    Some(GenericArgument::Type(ty)) => self.types.value(ty)?,
                    _ => quote!(_),
                };
                let value = self.operand(&call.receiver)?;
                quote_spanned!(span=> #value.cast::<#ty>())
            }
            _ => {
                let (receiver, arguments) =
                    (self.operand(&call.receiver)?, self.exprs(&call.args)?);
                let target = self.count_method(name)?;
                quote_spanned!(span=> #receiver.#name(#(#arguments,)* #target))
            }
        })
    }

    /// An array whose elements are not read.
    fn unread(&mut self, array: &Expr) -> Result<TokenStream> {
        match self.binding(array) {
            Some((name, _)) => Ok(quote!(#name)),
            None => self.path_to(array),
        }
    }

    /// Gives the target, if the method takes it last.
    fn count_method(&mut self, name: &Ident) -> Result<Option<Ident>> {
        self.facts.has_angles |= is_in(ANGLES, name);
        self.facts.may_have_shortcuts |= is_in(ANGLES, name) || is_in(OTHER_SHORTCUTS, name);
        self.facts.cost += match name {
            _ if is_in(CHEAP_METHODS, name) => 2,
            _ if is_in(COSTLY_METHODS, name) => COSTLY,
            _ => {
                let advice = match name.to_string().as_str() {
                    "iter" | "into_iter" | "map" | "sum" | "fold" => {
                        "write `for i in 0..x.len()`, or `across(x.len()).sum(|i| …)`"
                    }
                    "into" | "try_into" | "to_f32" | "to_f64" | "unwrap" | "get" => {
                        "convert with `as`, or with `.cast::<U>()` in generic code"
                    }
                    "clone" => "leave it out, since every value is `Copy`",
                    _ => {
                        "write a `#[helper]` function from the methods that `devbuf::kernel` lists"
                    }
                };
                return refuse(name, format!("a kernel has no `{name}`: {advice}"));
            }
        };
        Ok(is_in(COSTLY_METHODS, name).then(|| self.context(name.span()).1))
    }

    /// The lengths of the arrays that the one argument of `call` indexes by its own, and then that
    /// closure.
    fn closure(&mut self, call: &ExprMethodCall) -> Result<TokenStream> {
        let (Some(Expr::Closure(closure)), 1) = (call.args.first().map(bare), call.args.len())
        else {
            let (name, inputs) = (
                &call.method,
                if call.method == "update" {
                    "j, old"
                } else {
                    "j"
                },
            );
            return refuse(
                call,
                format!("write the closure in place, as in `{name}(|{inputs}| …)`"),
            );
        };
        let (_, cx) = self.context(closure.span());
        self.facts.has_lanes = true;
        self.lanes.push((self.names.len(), Vec::new()));
        let closure = self.perhaps(|body| {
            let inputs = closure.inputs.iter().map(|input| body.pattern(input, false));
            let (inputs, variables): (Vec<_>, TokenStream) =
                inputs.collect::<Result<Vec<_>>>()?.into_iter().unzip();
            let ty = match &closure.output {
                ReturnType::Type(_, ty) => body.types.value(ty)?,
                ReturnType::Default => quote!(_),
            };
            let code = body.function(&ty, |body| body.code(&closure.body))?;
            Ok(quote_spanned!(closure.span()=> #[cfg_attr(not(debug_assertions), inline(always))] |#(#inputs),*| -> #ty { #variables #code }))
        })?;
        let (_, arrays) = self.lanes.pop().expect("pushed above");
        let arrays = arrays.into_iter().map(|array| &self.names[array].0);
        Ok(quote!([#(#arrays.devbuf_len(#cx)),*], #closure))
    }

    fn note_update(&mut self, array: &Ident, method: &Ident) -> Result<()> {
        if !is_in(UPDATES, method) {
            return refuse(
                method,
                "an atomic has `add`, `min`, `max`, `and`, `or` and `xor`",
            );
        }
        self.facts.cost += 4;
        match self.updates.iter().find(|update| update.0 == *array) {
            Some((_, first)) if first != method => {
                let message = format!(
                    "`{array}` is already updated by `{first}`: take another atomic parameter for `{method}`"
                );
                return refuse(method, message);
            }
            Some(_) => {}
            None => self.updates.push((array.clone(), method.clone())),
        }
        Ok(())
    }

    /// The variant of `BinaryOp` that the body applies to `array`.
    pub fn update_of(&self, array: &Ident) -> Result<Ident> {
        let Some((_, method)) = self.updates.iter().find(|update| update.0 == *array) else {
            return refuse(
                array,
                format!("`{array}` is never updated: write `{array}[i].add(value)`, or remove it"),
            );
        };
        let method = method.to_string();
        Ok(format_ident!(
            "{}{}",
            method[..1].to_uppercase(),
            &method[1..]
        ))
    }
}

fn is_type(name: &Ident) -> bool {
    is_in(PRIMITIVES, name) || name.to_string().starts_with(char::is_uppercase)
}

fn is_half(ty: &Type) -> bool {
    matches!(crate::types::name_of(ty).as_deref(), Some("f16" | "bf16"))
}

fn is_bare_complex(path: &Path) -> bool {
    let last = path.segments.last();
    last.is_some_and(|last| last.ident == "Complex" && last.arguments.is_none())
}
