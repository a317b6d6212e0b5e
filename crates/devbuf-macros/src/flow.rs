//! Rewrites branches, loops and jumps.
//!
//! Each becomes Rust's own, under a condition that the target decides. The CPU decides as the user
//! wrote. A lowering takes both arms of a branch, one turn of a loop and no jump, and notes each.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{
    BinOp, Block, Expr, ExprBinary, ExprIf, Ident, Lifetime, Pat, RangeLimits, Result, Stmt,
};

use crate::body::{Body, Code, bare, is_literal};
use crate::refuse;

/// Something that a jump can leave.
struct Exit {
    /// Names the target's scope, and Rust's label.
    scope: Ident,
    /// The variable that takes the value.
    result: Ident,
    is_used: bool,
}

impl Exit {
    fn label(&self) -> Lifetime {
        Lifetime::new(&format!("'{}", self.scope), Span::mixed_site())
    }
}

struct Loop {
    label: Option<Lifetime>,
    whole: Exit,
    turn: Exit,
}

/// Where jumps lead from the code at hand.
#[derive(Default)]
pub struct Exits {
    function: Option<Exit>,
    loops: Vec<Loop>,
}

impl Body<'_> {
    fn exit(&mut self) -> Exit {
        Exit {
            scope: self.temporary("scope"),
            result: self.temporary("result"),
            is_used: false,
        }
    }

    /// Runs `code` and puts its value, if it has one, in `result`.
    fn deliver(&mut self, code: &Code, result: &Ident) -> TokenStream {
        let (tokens, span) = (&code.tokens, code.tokens.span());
        let ((k, cx), mut value) = (self.context(span), self.temporary("value"));
        value.set_span(value.span().located_at(span));
        if code.diverges {
            return quote!(#tokens;);
        }
        quote_spanned!(span=> let #value = #tokens; #k::assign(#cx, &mut #result, #value);)
    }

    /// The body of a function or a closure, which `return` leaves.
    pub fn function(
        &mut self,
        ty: &TokenStream,
        inner: impl FnOnce(&mut Self) -> Result<Code>,
    ) -> Result<TokenStream> {
        let fresh = Exits {
            function: Some(self.exit()),
            loops: Vec::new(),
        };
        let outer = std::mem::replace(&mut self.exits, fresh);
        let code = inner(self)?;
        let exit = std::mem::replace(&mut self.exits, outer).function;
        let Some(exit) = exit.filter(|exit| exit.is_used || code.diverges) else {
            return Ok(code.tokens);
        };
        let ((k, cx), result) = (self.context(Span::call_site()), &exit.result);
        let delivery = self.deliver(&code, result);
        let block = self.leavable(&exit, delivery);
        Ok(quote!({ let mut #result: #ty = #k::blank(#cx); #block #k::read(#cx, #result) }))
    }

    fn leavable(&self, exit: &Exit, statements: TokenStream) -> TokenStream {
        if !exit.is_used {
            return statements;
        }
        let ((k, cx), scope, label) = (self.context(Span::call_site()), &exit.scope, exit.label());
        quote!(let #scope = #k::open_block(#cx); #label: { #statements } #k::close(#cx);)
    }

    pub fn branch(&mut self, branch: &ExprIf) -> Result<TokenStream> {
        let condition = self.expr(&branch.cond)?;
        let (then, written) =
            self.perhaps(|body| Ok((body.block(&branch.then_branch)?, body.facts.written)))?;
        let otherwise = branch
            .else_branch
            .as_ref()
            .map(|(_, otherwise)| self.code(otherwise));
        self.facts.written &= written;
        Ok(self.choose(&branch.cond, condition, &then, otherwise.transpose()?))
    }

    pub fn short_circuit(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let (k, cx) = self.context(binary.op.span());
        let (left, right) = (
            self.expr(&binary.left)?,
            self.perhaps(|body| body.code(&binary.right))?,
        );
        let is_or = matches!(binary.op, BinOp::Or(_));
        let decided = Code {
            tokens: quote!(#k::literal(#cx, #is_or)),
            diverges: false,
        };
        Ok(match is_or {
            true => self.choose(&binary.left, left, &decided, Some(right)),
            false => self.choose(&binary.left, left, &right, Some(decided)),
        })
    }

    fn choose(
        &mut self,
        written: &Expr,
        condition: TokenStream,
        then: &Code,
        otherwise: Option<Code>,
    ) -> TokenStream {
        let (k, cx) = self.context(written.span());
        let (test, result) = (self.temporary("condition"), self.temporary("result"));
        let start = quote!(let #test: #k::Value<bool, DevbufTarget> = #condition;);
        let Some(otherwise) = otherwise else {
            let then = &then.tokens;
            return quote!({ #start if #k::then(#cx, #test) #then #k::close(#cx); });
        };
        let ty = if then.diverges && otherwise.diverges {
            quote!(())
        } else {
            quote!(_)
        };
        let (then, otherwise) = (
            self.deliver(then, &result),
            self.deliver(&otherwise, &result),
        );
        quote!({
            #start
            let mut #result: #ty = #k::blank(#cx);
            if #k::then(#cx, #test) { #then }
            if #k::otherwise(#cx, #test) { #otherwise }
            #k::close(#cx);
            #k::read(#cx, #result)
        })
    }

    /// `for`, `while` or `loop`.
    pub fn repeat(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (k, cx) = self.context(Span::call_site());
        let (label, block, turns) = match expr {
            Expr::ForLoop(it) => (&it.label, &it.body, Some(self.range(&it.expr)?)),
            Expr::While(it) => (&it.label, &it.body, None),
            Expr::Loop(it) => (&it.label, &it.body, None),
            _ => unreachable!("not a loop"),
        };
        self.facts.has_loops |= !matches!(expr, Expr::ForLoop(it) if is_fixed(&it.expr));
        let this = Loop {
            label: label.as_ref().map(|label| label.name.clone()),
            whole: self.exit(),
            turn: self.exit(),
        };
        let (scope, result, label) = (
            this.whole.scope.clone(),
            this.whole.result.clone(),
            this.whole.label(),
        );
        self.exits.loops.push(this);
        let [range, state, count] = ["range", "turns", "count"].map(|name| self.temporary(name));
        let counters = self.counters.len();
        if let Expr::ForLoop(it) = expr
            && let (Pat::Ident(_), Expr::Range(written)) = (&*it.pat, bare(&it.expr))
            && matches!(written.limits, RangeLimits::HalfOpen(_))
        {
            self.counters.push((self.names.len(), state.clone()));
        }
        let (pattern, start, block) = self.perhaps(|body| {
            let (pattern, start) = match expr {
                Expr::ForLoop(it) => body.pattern(&it.pat, false)?,
                Expr::While(it) => {
                    let condition = body.expr(&it.cond)?;
                    let test =
                        quote!(if #k::leave_unless(#cx, #scope, #condition) { break #label; });
                    (quote!(_), test)
                }
                _ => (quote!(_), quote!()),
            };
            Ok((pattern, start, body.block(block)?.tokens))
        })?;
        self.counters.truncate(counters);
        let this = self.exits.loops.pop().expect("pushed above");
        let turn = self.leavable(&this.turn, quote!(let () = #block;));
        let ty = if matches!(expr, Expr::Loop(_)) && this.whole.is_used {
            quote!(_)
        } else {
            quote!(())
        };

        let (before, open, item) = match turns {
            Some(turns) => (
                quote!(let #range = #turns;),
                quote!(#range.open(#cx)),
                quote!(#range.item(#count)),
            ),
            None => (quote!(), quote!(#k::Loop::forever(#cx)), quote!(#count)),
        };
        Ok(quote!({
            #before
            let mut #result: #ty = #k::blank(#cx);
            let mut #state = #open;
            let #scope = #state.scope;
            #label: while let ::core::option::Option::Some(#count) = #state.next(#cx) {
                let #pattern = #item;
                #start
                #turn
            }
            #k::close(#cx);
            #k::read(#cx, #result)
        }))
    }

    fn range(&mut self, expr: &Expr) -> Result<TokenStream> {
        let ((k, cx), span) = (self.context(expr.span()), expr.span());
        match bare(expr) {
            Expr::Range(syn::ExprRange {
                start: Some(start),
                end: Some(end),
                limits,
                ..
            }) => {
                let (start, end) = (self.expr(start)?, self.expr(end)?);
                Ok(match limits {
                    RangeLimits::HalfOpen(_) => quote_spanned!(span=> #k::Range::new(#start, #end)),
                    RangeLimits::Closed(_) => {
                        quote_spanned!(span=> #k::Range::new(#start, #end).inclusive())
                    }
                })
            }
            Expr::MethodCall(call) if call.method == "rev" || call.method == "step_by" => {
                let (range, method) = (self.range(&call.receiver)?, &call.method);
                let arguments = self.exprs(&call.args)?;
                Ok(quote_spanned!(span=> #range.steps().#method(#cx, #(#arguments),*)))
            }
            _ => refuse(
                expr,
                "a kernel loops over `a..b` or `a..=b`, perhaps with `rev` and `step_by`: \
                 write `for i in 0..x.len()`, and index",
            ),
        }
    }

    /// `break`, `continue` or `return`.
    pub fn jump(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (k, cx) = self.context(expr.span());
        let (label, value) = match expr {
            Expr::Break(jump) => (&jump.label, &jump.expr),
            Expr::Continue(jump) => (&jump.label, &None),
            Expr::Return(jump) => (&None, &jump.expr),
            _ => unreachable!("not a jump"),
        };
        let value = match value {
            Some(value) => self.code(value)?,
            None => Code {
                tokens: quote_spanned!(expr.span()=> ()),
                diverges: false,
            },
        };
        if matches!(expr, Expr::Return(_)) && self.lanes.is_empty() {
            self.facts.note_return();
        }
        let mut loops = self.exits.loops.iter_mut();
        let named = loops.rfind(|it| label.is_none() || it.label == *label);
        let exit = match expr {
            Expr::Break(_) => named.map(|it| &mut it.whole),
            Expr::Continue(_) => named.map(|it| &mut it.turn),
            _ => self.exits.function.as_mut(),
        };
        let Some(exit) = exit else {
            return refuse(
                expr,
                "there is no such loop here: to leave a closure, write `return`",
            );
        };
        exit.is_used = true;
        let (scope, result, label) = (exit.scope.clone(), exit.result.clone(), exit.label());
        let delivery = (!matches!(expr, Expr::Continue(_))).then(|| self.deliver(&value, &result));
        Ok(quote!({ #delivery if #k::leave(#cx, #scope) { break #label; } }))
    }
}

/// Whether a range is between literals, so that its loop is probably short.
fn is_fixed(range: &Expr) -> bool {
    let is_small = |end: &Expr| is_literal(end) && quote!(#end).to_string().len() <= 2;
    matches!(bare(range), Expr::Range(range) if range.end.as_deref().is_some_and(is_small))
}

/// Whether `expr` always jumps away. The rewritten code does not, as far as rustc can tell.
pub fn diverges(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => true,
        Expr::Block(block) => block_diverges(&block.block),
        Expr::If(ExprIf {
            then_branch,
            else_branch: Some((_, otherwise)),
            ..
        }) => block_diverges(then_branch) && diverges(otherwise),
        Expr::Loop(it) => {
            let label = it.label.as_ref().map(|label| &label.name);
            let mut search = BreakSearch {
                label,
                depth: 0,
                found: false,
            };
            search.visit_block(&it.body);
            !search.found
        }
        _ => false,
    }
}

pub fn block_diverges(block: &Block) -> bool {
    let mut statements = block.stmts.iter();
    statements.any(|statement| matches!(statement, Stmt::Expr(expr, _) if diverges(expr)))
}

/// Looks in the body of a loop for a `break` that leaves it.
struct BreakSearch<'a> {
    label: Option<&'a Lifetime>,
    depth: usize,
    found: bool,
}

impl Visit<'_> for BreakSearch<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        if let Expr::Break(jump) = expr {
            self.found |= jump
                .label
                .as_ref()
                .map_or(self.depth == 0, |label| Some(label) == self.label);
        }
        let is_loop = matches!(expr, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_));
        self.depth += usize::from(is_loop);
        visit::visit_expr(self, expr);
        self.depth -= usize::from(is_loop);
    }
}
