//! Rewrites statements and expressions, and keeps track of the names in scope.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    BinOp, Block, Expr, ExprBinary, ExprPath, Ident, Item, Lit, Local, Pat, Result, Stmt, UnOp,
};

use crate::facts::Facts;
use crate::flow::{Exits, diverges};
use crate::types::{Form, Types};
use crate::{private, refuse};

/// The constants that `f32` has too, and that a 16-bit float therefore takes from it.
const FLOAT_CONSTANTS: &str = "EPSILON MAX MIN MIN_POSITIVE MANTISSA_DIGITS DIGITS MIN_EXP MAX_EXP";

/// What a name in scope stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Value,
    /// It can be assigned to, so each use takes a copy.
    Variable,
    /// A parameter of type `&mut T`.
    Output,
    Array,
    RowMut,
    Atomics,
}

/// Rewritten code, and whether it always jumps away and so has no value.
pub struct Code {
    pub tokens: TokenStream,
    pub diverges: bool,
}

pub struct Body<'a> {
    pub types: &'a Types,
    /// The function's name, if it is a helper.
    pub helper: Option<&'a Ident>,
    pub facts: Facts,
    pub exits: Exits,
    /// Each atomic parameter that is used, and its one method.
    pub updates: Vec<(Ident, Ident)>,
    /// For each open closure, its argument's place in `names`, and the places of the arrays that it
    /// indexes by that.
    pub lanes: Vec<(usize, Vec<usize>)>,
    pub names: Vec<(Ident, Binding)>,
    /// For each open `for` over a plain range, its counter's place in `names`, and its `Loop`.
    pub counters: Vec<(usize, Ident)>,
    temporaries: usize,
}

impl<'a> Body<'a> {
    pub fn new(types: &'a Types, helper: Option<&'a Ident>) -> Self {
        Self {
            types,
            helper,
            facts: Facts::default(),
            exits: Exits::default(),
            updates: Vec::new(),
            lanes: Vec::new(),
            names: Vec::new(),
            counters: Vec::new(),
            temporaries: 0,
        }
    }

    /// The support module, and the target's value.
    pub fn context(&self, span: Span) -> (TokenStream, Ident) {
        let cx = Ident::new("cx", Span::mixed_site().located_at(span));
        (self.types.support(span), cx)
    }

    pub fn temporary(&mut self, purpose: &str) -> Ident {
        self.temporaries += 1;
        private(&format!("{purpose}{}", self.temporaries))
    }

    /// What `expr` is, if it is just a name in scope.
    pub fn binding<'e>(&self, expr: &'e Expr) -> Option<(&'e Ident, Binding)> {
        self.look_up(expr)
            .map(|(name, place)| (name, self.names[place].1))
    }

    /// The place in `names` of the output that `expr` names.
    pub fn output(&self, expr: &Expr) -> Option<usize> {
        let (_, place) = self.look_up(expr)?;
        matches!(self.names[place].1, Binding::Output | Binding::RowMut).then_some(place)
    }

    /// Notes `array.get(…)`.
    pub fn note_probe(&mut self, array: &Expr) {
        if let Some((_, place)) = self.look_up(array) {
            self.facts.note_probe(place);
        }
    }

    /// Rewrites code that may not run.
    pub fn perhaps<R>(&mut self, inner: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let written = self.facts.written;
        let result = self.scoped(inner);
        self.facts.written = written;
        result
    }

    fn look_up<'e>(&self, expr: &'e Expr) -> Option<(&'e Ident, usize)> {
        let Expr::Path(path) = bare(expr) else {
            return None;
        };
        let name = path.path.get_ident()?;
        Some((name, self.names.iter().rposition(|known| known.0 == *name)?))
    }

    /// Notes `array[index]`, if `index` is a closure's argument and the array is from outside that.
    pub fn note_index(&mut self, array: &Expr, index: &Expr) {
        if let (Some((_, array)), Some((_, index))) = (self.look_up(array), self.look_up(index))
            && matches!(self.names[array].1, Binding::Array | Binding::RowMut)
            && let Some((_, arrays)) = self.lanes.iter_mut().find(|lane| lane.0 == index)
            && !arrays.contains(&array)
        {
            arrays.push(array);
        }
    }

    /// The loop whose counter is the last index into a parameter.
    pub fn loop_of_index(&self, array: &Expr, index: &Expr) -> Option<Ident> {
        let last = match bare(index) {
            Expr::Array(indices) => indices.elems.last()?,
            index => index,
        };
        let ((_, Binding::Array), (_, place)) = (self.binding(array)?, self.look_up(last)?) else {
            return None;
        };
        let (_, turns) = self.counters.iter().find(|counter| counter.0 == place)?;
        Some(turns.clone())
    }

    /// Forgets the names that `inner` binds.
    pub fn scoped<R>(&mut self, inner: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let outer = self.names.len();
        let result = inner(self);
        self.names.truncate(outer);
        result
    }

    /// As [`pattern`](Self::pattern), for a parameter.
    pub fn parameter(
        &mut self,
        pattern: &Pat,
        form: &Form<'_>,
    ) -> Result<(TokenStream, TokenStream)> {
        let binding = match form {
            Form::Element(_) => return self.pattern(pattern, false),
            Form::ElementMut(_) => Binding::Output,
            Form::Row(_) | Form::Array(..) => Binding::Array,
            Form::RowMut(_) => Binding::RowMut,
            Form::Atomics(..) => Binding::Atomics,
        };
        let Pat::Ident(syn::PatIdent { ident, .. }) = pattern else {
            return refuse(pattern, "give the parameter a name");
        };
        self.names.push((ident.clone(), binding));
        Ok((quote!(mut #ident), quote!()))
    }

    /// Binds a pattern's names. Gives the pattern, and the statements that declare its variables.
    pub fn pattern(
        &mut self,
        pattern: &Pat,
        all_mutable: bool,
    ) -> Result<(TokenStream, TokenStream)> {
        let (k, cx) = self.context(pattern.span());
        let mut list = |patterns: Vec<&Pat>| -> Result<(Vec<_>, TokenStream)> {
            let each = patterns
                .into_iter()
                .map(|inner| self.pattern(inner, all_mutable));
            Ok(each.collect::<Result<Vec<_>>>()?.into_iter().unzip())
        };
        Ok(match pattern {
            Pat::Wild(_) | Pat::Rest(_) => (quote!(#pattern), quote!()),
            Pat::Paren(inner) => self.pattern(&inner.pat, all_mutable)?,
            Pat::Tuple(tuple) => {
                let (fields, variables) = list(tuple.elems.iter().collect())?;
                (quote!((#(#fields,)*)), variables)
            }
            Pat::Slice(array) => {
                let (elements, variables) = list(array.elems.iter().collect())?;
                (quote!([#(#elements),*]), variables)
            }
            Pat::Type(typed) => {
                let (inner, variables) = self.pattern(&typed.pat, all_mutable)?;
                let ty = self.types.value(&typed.ty)?;
                (quote!(#inner: #ty), variables)
            }
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                let (is_mutable, name) = (all_mutable || name.mutability.is_some(), &name.ident);
                if is_mutable {
                    self.names.push((name.clone(), Binding::Variable));
                    (
                        quote!(#name),
                        quote!(let mut #name = #k::variable(#cx, #name);),
                    )
                } else {
                    self.names.push((name.clone(), Binding::Value));
                    (quote!(#name), quote!())
                }
            }
            _ => {
                return refuse(
                    pattern,
                    "a kernel's patterns are names, `_`, tuples and arrays",
                );
            }
        })
    }

    pub fn block(&mut self, block: &Block) -> Result<Code> {
        let statements = self.scoped(|body| {
            let each = block
                .stmts
                .iter()
                .map(|statement| body.statement(statement));
            each.collect::<Result<Vec<_>>>()
        })?;
        Ok(Code {
            tokens: quote_spanned!(block.span()=> { #(#statements)* }),
            diverges: crate::flow::block_diverges(block),
        })
    }

    pub fn code(&mut self, expr: &Expr) -> Result<Code> {
        Ok(Code {
            tokens: self.expr(expr)?,
            diverges: diverges(expr),
        })
    }

    fn statement(&mut self, statement: &Stmt) -> Result<TokenStream> {
        match statement {
            Stmt::Local(local) => self.local(local),
            Stmt::Expr(expr, semicolon) => self.expr(expr).map(|expr| quote!(#expr #semicolon)),
            Stmt::Item(item @ (Item::Const(_) | Item::Use(_))) => Ok(quote!(#item)),
            Stmt::Item(item) => refuse(item, "move this item out of the kernel"),
            Stmt::Macro(call) => refuse(&call.mac, NO_MACROS),
        }
    }

    fn local(&mut self, local: &Local) -> Result<TokenStream> {
        let (k, cx) = self.context(local.span());
        let value = match &local.init {
            Some(init) if init.diverge.is_some() => {
                return refuse(local, "a kernel has no `let … else`: write an `if`");
            }
            Some(init) => self.expr(&init.expr)?,
            None => quote!(#k::blank(#cx)),
        };
        let (pattern, variables) = self.pattern(&local.pat, local.init.is_none())?;
        let attributes = &local.attrs;
        Ok(quote!(#(#attributes)* let #pattern = #value; #variables))
    }

    pub fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<TokenStream>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// The result can be an operand, or the receiver of a method.
    pub fn operand(&mut self, expr: &Expr) -> Result<TokenStream> {
        self.expr(expr)
            .map(|inner| quote_spanned!(expr.span()=> (#inner)))
    }

    pub fn expr(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (expr, span) = (bare(expr), expr.span());
        let (k, cx) = self.context(span);
        Ok(match expr {
            _ if is_literal(expr) => quote_spanned!(span=> #k::literal(#cx, #expr)),
            Expr::Path(path) if self.binding(expr).is_none() => self.constant(path),
            Expr::Const(_) => quote_spanned!(span=> #k::constant(#cx, #expr)),
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => self.read(expr)?,
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => self.read(expr)?,
            Expr::Unary(unary) => {
                let (op, operand) = (unary.op, self.operand(&unary.expr)?);
                quote!(#op #operand)
            }
            Expr::Binary(binary) => self.binary(binary)?,
            Expr::Assign(assign) => self.assign(&assign.left, None, &assign.right)?,
            Expr::Reference(reference) => self.borrow(reference)?,
            Expr::Cast(cast) => {
                let (value, ty) = (self.operand(&cast.expr)?, self.types.value(&cast.ty)?);
                quote_spanned!(span=> #value.cast::<#ty>())
            }
            Expr::Tuple(tuple) => {
                let fields = self.exprs(&tuple.elems)?;
                quote_spanned!(span=> (#(#fields,)*))
            }
            Expr::Array(array) => {
                let elements = self.exprs(&array.elems)?;
                quote_spanned!(span=> [#(#elements),*])
            }
            Expr::Repeat(repeat) => {
                let (element, len) = (self.expr(&repeat.expr)?, &repeat.len);
                quote_spanned!(span=> [#element; #len])
            }
            Expr::Struct(literal) => self.complex_literal(literal)?,
            Expr::Call(call) => self.call(call)?,
            Expr::MethodCall(call) => self.method(call)?,
            Expr::Block(block) if block.label.is_none() => self.block(&block.block)?.tokens,
            Expr::If(branch) => self.branch(branch)?,
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => self.repeat(expr)?,
            Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => self.jump(expr)?,
            _ => return refuse(expr, advice(expr)),
        })
    }

    fn constant(&self, path: &ExprPath) -> TokenStream {
        let (k, cx) = self.context(path.span());
        let names: Vec<_> = path.path.segments.iter().map(|part| &part.ident).collect();
        match names[..] {
            [.., ty, name]
                if (ty == "f16" || ty == "bf16")
                    && FLOAT_CONSTANTS.split(' ').any(|own| name == own) =>
            {
                quote_spanned!(path.span()=> { let _ = #path; #k::constant(#cx, f32::#name) })
            }
            [ty, _] if self.types.is_generic(quote!(#ty)) => {
                quote_spanned!(path.span()=> #k::literal(#cx, #path))
            }
            _ => quote_spanned!(path.span()=> #k::constant(#cx, #path)),
        }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let (op, span) = (binary.op, binary.op.span());
        self.facts.cost += 1;
        let comparison = match op {
            BinOp::And(_) | BinOp::Or(_) => return self.short_circuit(binary),
            BinOp::Eq(_) => "eq",
            BinOp::Ne(_) => "ne",
            BinOp::Lt(_) => "lt",
            BinOp::Le(_) => "le",
            BinOp::Gt(_) => "gt",
            BinOp::Ge(_) => "ge",
            _ => {
                if let Some(plain) = quote!(#op).to_string().strip_suffix('=') {
                    let plain = syn::LitStr::new(plain, span).parse()?;
                    return self.assign(&binary.left, Some(plain), &binary.right);
                }
                let (left, right) = (self.operand(&binary.left)?, self.operand(&binary.right)?);
                return Ok(quote!(#left #op #right));
            }
        };
        let (left, right) = (self.operand(&binary.left)?, self.expr(&binary.right)?);
        let comparison = Ident::new(comparison, span);
        Ok(quote_spanned!(span=> #left.#comparison(#right)))
    }
}

/// The expression without the brackets that the user or a `macro_rules` put around it.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(inner) => bare(&inner.expr),
        Expr::Paren(inner) => bare(&inner.expr),
        _ => expr,
    }
}

pub fn is_literal(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => {
            matches!(
                literal.lit,
                Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_)
            )
        }
        Expr::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) && is_literal(&unary.expr),
        _ => false,
    }
}

const NO_MACROS: &str = "a kernel cannot use macros, and cannot print or panic: write the code out, \
                         or store what you want to see in an output";

fn advice(expr: &Expr) -> &'static str {
    match expr {
        Expr::Macro(_) => NO_MACROS,
        Expr::Match(_) | Expr::Let(_) => "a kernel cannot match: compare with `if` and `else if`",
        Expr::Closure(_) => {
            "only `across`, `fill` and `update` take a closure: write a `#[helper]` function"
        }
        Expr::Range(_) => {
            "a range can only follow `for … in`: keep its two ends, and index by number"
        }
        Expr::Lit(_) => "a kernel has no text: use a number, or a byte such as `b'a'`",
        Expr::Unsafe(_) => "a kernel has no unsafe operations: remove the `unsafe`",
        Expr::Try(_) => "a kernel cannot return an error: store a flag in an output, and `return`",
        Expr::Block(_) => {
            "only loops can have labels in a kernel: write a `loop` that ends in `break`"
        }
        _ => "a kernel cannot do this: do it before the launch, and pass the result",
    }
}
