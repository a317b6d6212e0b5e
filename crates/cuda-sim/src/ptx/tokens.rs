//! Splits PTX into words and punctuation.

use super::ir::Type;

pub type Parsed<T = ()> = Result<T, String>;

pub struct Tokens<'a> {
    /// Each token, and its line.
    tokens: Vec<(&'a str, u32)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(mut text: &'a str) -> Self {
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
        let (mut tokens, mut line) = (Vec::new(), 1);
        while let Some(first) = text.chars().next() {
            let through = |end: &str| {
                text[1..]
                    .find(end)
                    .map_or(text.len(), |at| 1 + at + end.len())
            };
            // Debugging directives end with their line, and change nothing.
            let to_line_end = ["//", ".loc ", ".loc\t", ".file"]
                .iter()
                .any(|start| text.starts_with(start));
            let (length, keep) = match first {
                _ if to_line_end => (through("\n"), false),
                '/' if text.starts_with("/*") => (through("*/"), false),
                '"' => (through("\""), true),
                _ if in_word(first) => (text.find(|c| !in_word(c)).unwrap_or(text.len()), true),
                _ => (first.len_utf8(), !first.is_whitespace()),
            };
            let (token, rest) = text.split_at(length);
            if keep {
                tokens.push((token, line));
            }
            line += token.matches('\n').count() as u32;
            text = rest;
        }
        Self { tokens, next: 0 }
    }

    /// The line of the latest token.
    pub fn line(&self) -> u32 {
        self.tokens
            .get(self.next.saturating_sub(1))
            .map_or(0, |&(_, line)| line)
    }

    /// Empty at the end.
    pub fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |&(token, _)| token)
    }

    pub fn take(&mut self) -> Parsed<&'a str> {
        let &(token, _) = self.tokens.get(self.next).ok_or("unexpected end")?;
        self.next += 1;
        Ok(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Parsed {
        if self.eat(token) {
            Ok(())
        } else {
            Err(format!("expected `{token}`, found `{}`", self.peek()))
        }
    }

    pub fn at_literal(&self) -> bool {
        self.peek()
            .starts_with(|c: char| c == '-' || c.is_ascii_digit())
    }

    pub fn literal(&mut self) -> Parsed<Literal> {
        let negative = self.eat("-");
        let token = self.take()?;
        let sign = |value: f64| if negative { -value } else { value };
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let integer = |value: u64| {
            Literal::Integer(if negative {
                value.wrapping_neg()
            } else {
                value
            })
        };
        let digits = token.trim_end_matches('U');
        match digits.split_at_checked(2) {
            Some(("0f" | "0F", bits)) => {
                hex(bits).map(|bits| Literal::Single(bits as u32 ^ u32::from(negative) << 31))
            }
            Some(("0d" | "0D", bits)) => {
                hex(bits).map(|bits| Literal::Double(sign(f64::from_bits(bits))))
            }
            Some(("0x" | "0X", bits)) => hex(bits).map(integer),
            _ if token.contains('.') => {
                token.parse().ok().map(|value| Literal::Double(sign(value)))
            }
            _ => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 })
                .ok()
                .map(integer),
        }
        .ok_or_else(|| format!("`{token}` is not a number"))
    }

    pub fn integer(&mut self) -> Parsed<u64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => Err("expected an integer".into()),
        }
    }

    pub fn size(&mut self) -> Parsed<usize> {
        u32::try_from(self.integer()?)
            .map(|size| size as usize)
            .map_err(|_| "size out of range".into())
    }

    /// An optional `+ n`.
    pub fn offset(&mut self) -> Parsed<u64> {
        if self.eat("+") || self.peek() == "-" {
            self.integer()
        } else {
            Ok(0)
        }
    }
}

#[derive(Clone, Copy)]
pub enum Literal {
    Integer(u64),
    Single(u32),
    Double(f64),
}

impl Literal {
    pub fn bits(self, ty: Type) -> u64 {
        match (self, ty) {
            (Self::Integer(value), Type { bits: 1, .. }) => (value != 0).into(),
            (Self::Integer(value), _) => value,
            (Self::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::Single(bits), _) => bits.into(),
            (Self::Double(value), Type::F32) => (value as f32).to_bits().into(),
            (Self::Double(value), _) => value.to_bits(),
        }
    }
}
