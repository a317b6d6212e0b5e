//! Rewrites reads, assignments and borrows of variables, fields and elements.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprReference, ExprUnary, Ident, Member, Result, UnOp};

use crate::body::{Binding, Body, bare};
use crate::refuse;

/// The target of an assignment, whose indices are already computed.
enum Place<'a> {
    /// One with no index, which Rust can borrow.
    Direct(TokenStream),
    Field(Box<Self>, &'a Member),
    Element(Box<Self>, Ident),
}

impl Body<'_> {
    /// The present value of a name, a field, an element or what a reference points to.
    pub fn read(&mut self, expr: &Expr) -> Result<TokenStream> {
        let ((k, cx), place) = (self.context(expr.span()), self.path_to(expr)?);
        Ok(match (self.binding(expr), bare(expr)) {
            (Some((_, Binding::Variable)), _) | (None, Expr::Field(_) | Expr::Unary(_)) => {
                quote_spanned!(expr.span()=> #k::read(#cx, #place))
            }
            _ => place,
        })
    }

    /// Names what `expr` does, and copies as little as it can on the way.
    pub fn path_to(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (expr, span) = (bare(expr), expr.span());
        if let Some((name, binding)) = self.binding(expr) {
            if let Some(slot) = self.output(expr) {
                self.facts.note_read(slot);
            }
            if binding == Binding::Atomics {
                let message = format!(
                    "an atomic array cannot be read, assigned or passed on: write `{name}[i].add(value)`, \
                     or use `min`, `max`, `and`, `or` or `xor`"
                );
                return refuse(name, message);
            }
            return Ok(quote!(#name));
        }
        Ok(match expr {
            Expr::Field(field) => {
                let (base, member) = (self.path_to(&field.base)?, &field.member);
                quote_spanned!(span=> #base.#member)
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let reference = self.path_to(&unary.expr)?;
                quote_spanned!(span=> (*#reference))
            }
            Expr::Index(element) => {
                self.facts.cost += 2;
                self.note_index(&element.expr, &element.index);
                let (base, index) = (self.path_to(&element.expr)?, self.expr(&element.index)?);
                let (_, cx) = self.context(span);
                match self.loop_of_index(&element.expr, &element.index) {
                    Some(turns) => quote_spanned!(span=> #base.at_count(#cx, #index, &#turns)),
                    None => quote_spanned!(span=> #base.at(#cx, #index)),
                }
            }
            _ => self.operand(expr)?,
        })
    }

    pub fn borrow(&mut self, reference: &ExprReference) -> Result<TokenStream> {
        let (ampersand, mutability) = (reference.and_token, reference.mutability);
        if mutability.is_some() && has_index(&reference.expr) {
            return refuse(
                reference,
                "an element cannot be borrowed mutably: copy it to a variable, and assign it back",
            );
        }
        let mut place = self.path_to(&reference.expr)?;
        if mutability.is_some() && !self.is_place(&reference.expr) {
            let (k, cx) = self.context(reference.span());
            place = quote!(#k::variable(#cx, #place));
        }
        Ok(quote!(#ampersand #mutability #place))
    }

    /// Whether `expr` is a part of a variable, and not of a constant or a result.
    fn is_place(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Field(field) => self.is_place(&field.base),
            Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
            _ => self.binding(expr).is_some(),
        }
    }

    /// `target = value`, or `target op= value`.
    pub fn assign(
        &mut self,
        target: &Expr,
        op: Option<BinOp>,
        value: &Expr,
    ) -> Result<TokenStream> {
        let mut name = self.temporary("value");
        name.set_span(name.span().located_at(value.span()));
        let (value, stores) = (self.expr(value)?, self.distribute(target, op, &name)?);
        Ok(quote!({ let #name = #value; #stores }))
    }

    fn distribute(
        &mut self,
        target: &Expr,
        op: Option<BinOp>,
        value: &Ident,
    ) -> Result<TokenStream> {
        let targets = match bare(target) {
            Expr::Infer(_) => return Ok(quote!(let _ = #value;)),
            Expr::Tuple(tuple) if op.is_none() => &tuple.elems,
            Expr::Array(array) if op.is_none() => &array.elems,
            _ => {
                let mut indices = TokenStream::new();
                let place = self.place(target, op.is_some(), &mut indices)?;
                let old = self.load(&place, target);
                let new = op.map_or(quote!(#value), |op| quote!(#old #op #value));
                let store = self.store(&place, new, target);
                return Ok(quote!(#indices #store));
            }
        };
        let parts: Vec<_> = targets.iter().map(|_| self.temporary("part")).collect();
        let stores = targets.iter().zip(&parts);
        let stores = stores.map(|(target, part)| self.distribute(target, None, part));
        let stores = stores.collect::<Result<Vec<_>>>()?;
        Ok(match bare(target) {
            Expr::Tuple(_) => quote!(let (#(#parts,)*) = #value; #(#stores)*),
            _ => quote!(let [#(#parts),*] = #value; #(#stores)*),
        })
    }

    /// It `is_read` too, unless the assignment replaces all of it.
    fn place<'e>(
        &mut self,
        target: &'e Expr,
        is_read: bool,
        indices: &mut TokenStream,
    ) -> Result<Place<'e>> {
        if let Some((name, Binding::Array)) = self.binding(target) {
            let message = format!(
                "`{name}` is read-only: take `&mut T` to write an element, `RowMut<T>` for a row, \
                 or `&[Atomic<T>]` to share an array"
            );
            return refuse(target, message);
        }
        Ok(match bare(target) {
            Expr::Index(element) => {
                let base =
                    self.place(&element.expr, is_read || has_index(&element.expr), indices)?;
                let (name, index) = (self.temporary("index"), self.expr(&element.index)?);
                indices.extend(quote!(let #name = #index;));
                Place::Element(Box::new(base), name)
            }
            Expr::Field(field) if has_index(target) => Place::Field(
                Box::new(self.place(&field.base, true, indices)?),
                &field.member,
            ),
            Expr::Path(_) if self.binding(target).is_none() => {
                return refuse(target, "this is not a variable: declare one with `let mut`");
            }
            Expr::Path(row) if !is_read && self.output(target).is_some() => {
                Place::Direct(quote!(#row))
            }
            Expr::Unary(ExprUnary {
                op: UnOp::Deref(_),
                expr: element,
                ..
            }) if !is_read && self.output(element).is_some() => {
                self.output(element)
                    .into_iter()
                    .for_each(|slot| self.facts.note_overwrite(slot));
                Place::Direct(quote!(#target))
            }
            _ => Place::Direct(self.path_to(target)?),
        })
    }

    fn load(&self, place: &Place<'_>, target: &Expr) -> TokenStream {
        let (_, cx) = self.context(target.span());
        match place {
            Place::Direct(path) => path.clone(),
            Place::Field(base, member) => {
                let base = self.load(base, target);
                quote!(#base.#member)
            }
            Place::Element(base, index) => {
                let base = self.load(base, target);
                quote_spanned!(target.span()=> #base.at(#cx, #index))
            }
        }
    }

    /// A part of an element is changed in a copy, which is then stored whole.
    fn store(&mut self, place: &Place<'_>, value: TokenStream, target: &Expr) -> TokenStream {
        let ((k, cx), span) = (self.context(target.span()), target.span());
        let (mut new, copy) = (self.temporary("value"), self.temporary("copy"));
        new.set_span(new.span().located_at(span));
        let (base, change) = match place {
            Place::Direct(path) => {
                return quote_spanned!(span=> let #new = #value; #k::assign(#cx, &mut #path, #new););
            }
            Place::Element(base, index) => {
                if let Place::Direct(path) = &**base {
                    return quote_spanned!(span=> let #new = #value; #path.set(#cx, #index, #new););
                }
                (base, quote_spanned!(span=> #copy.set(#cx, #index, #value);))
            }
            Place::Field(base, member) => (
                base,
                quote_spanned!(span=> #k::assign(#cx, &mut #copy.#member, #value);),
            ),
        };
        let (old, store) = (
            self.load(base, target),
            self.store(base, quote!(#copy), target),
        );
        quote!(let mut #copy = #k::variable(#cx, #old); #change #store)
    }
}

fn has_index(place: &Expr) -> bool {
    match bare(place) {
        Expr::Index(_) => true,
        Expr::Field(field) => has_index(&field.base),
        _ => false,
    }
}
