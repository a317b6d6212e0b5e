//! Random expressions. Their floats are never multiplied and then added, which a device may fuse.

use fastrand::Rng;

pub const NUMBERS: [&str; 11] = [
    "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "usize", "f32", "f64",
];

pub struct Variable {
    pub name: String,
    pub ty: &'static str,
    pub is_mutable: bool,
}

/// Makes the same choices for a kernel as for its twin.
pub struct Writer {
    pub rng: Rng,
    is_plain: bool,
    pub variables: Vec<Variable>,
    /// The labels of the open loops.
    pub loops: Vec<String>,
    /// False in the closure of `fill`.
    pub can_read_out: bool,
    names: usize,
}

impl Writer {
    pub fn new(seed: u64, is_plain: bool) -> Self {
        let given = [("a", "i32"), ("b", "u8"), ("c", "f32"), ("at", "usize")];
        let variables = given.map(|(name, ty)| Variable {
            name: name.into(),
            ty,
            is_mutable: false,
        });
        Self {
            rng: Rng::with_seed(seed),
            is_plain,
            variables: variables.into(),
            loops: Vec::new(),
            can_read_out: true,
            names: 0,
        }
    }

    pub fn either(&self, kernel: String, plain: String) -> String {
        if self.is_plain { plain } else { kernel }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// Writes code in which there is one more value. Gives its name, and the code.
    pub fn with_value(
        &mut self,
        ty: &'static str,
        write: impl FnOnce(&mut Self) -> String,
    ) -> (String, String) {
        let name = self.name();
        self.variables.push(Variable {
            name: name.clone(),
            ty,
            is_mutable: false,
        });
        let code = write(self);
        self.variables.pop();
        (name, code)
    }

    /// A `usize` below `len`.
    pub fn index(&mut self, len: &str, depth: u32) -> String {
        format!("({} % {len})", self.number("usize", depth))
    }

    pub fn number(&mut self, ty: &'static str, depth: u32) -> String {
        let Some(below) = depth.checked_sub(1) else {
            return self.leaf(ty);
        };
        match self.rng.u8(..16) {
            0 => self.leaf(ty),
            1 | 2 => {
                let from = self.pick(&NUMBERS);
                format!("({} as {ty})", self.number(from, below))
            }
            3 => {
                let (condition, then) = (self.condition(below), self.number(ty, below));
                format!(
                    "(if {condition} {{ {then} }} else {{ {} }})",
                    self.number(ty, below)
                )
            }
            4 | 5 => {
                let arrays = ["table", "row", "local", "out"];
                let array = self.pick(&arrays[..3 + usize::from(self.can_read_out)]);
                format!(
                    "({array}[{}] as {ty})",
                    self.index(&format!("{array}.len()"), below)
                )
            }
            6 => format!(
                "(table.get({}).copied().unwrap_or(7u32) as {ty})",
                self.index("40usize", below)
            ),
            7 => format!("({} as {ty})", self.across(below)),
            _ if ty.starts_with('f') => self.float_operation(ty, below),
            _ => self.integer_operation(ty, below),
        }
    }

    fn leaf(&mut self, ty: &str) -> String {
        if self.rng.u8(..4) == 0 {
            return match self.pick(&["MIN", "MAX", "", "", "", ""]) {
                limit if !limit.is_empty() && !ty.starts_with('f') => format!("{ty}::{limit}"),
                _ => format!("{}{ty}", self.rng.u8(..100)),
            };
        }
        let variable = &self.variables[self.rng.usize(..self.variables.len())];
        format!("({} as {ty})", variable.name)
    }

    fn across(&mut self, depth: u32) -> String {
        let len = if self.rng.bool() {
            "row.len()".into()
        } else {
            self.index("70usize", 0)
        };
        let (j, term) = self.with_value("usize", |writer| writer.number("i32", depth));
        let folds = [
            ("sum", "0, i32::wrapping_add"),
            ("product", "1, i32::wrapping_mul"),
            ("max", "i32::MIN, i32::max"),
        ];
        let (method, fold) = self.pick(&folds);
        self.either(
            format!("across({len}).{method}(|{j}| {term})"),
            format!("(0..{len}).map(|{j}| {term}).fold({fold})"),
        )
    }

    fn float_operation(&mut self, ty: &'static str, depth: u32) -> String {
        let (a, b) = (self.number(ty, depth), self.number(ty, depth));
        match self.pick(&["+", "-", "min", "max", "abs", "floor", "half"]) {
            sign @ ("+" | "-") => format!("({a} {sign} {b})"),
            "half" => format!("(-{a} * 0.5{ty})"),
            method @ ("abs" | "floor") => format!("{a}.{method}()"),
            method => self.either(
                format!("{a}.{method}({b})"),
                format!("keeping_nan({a}, {b}, {ty}::{method})"),
            ),
        }
    }

    fn integer_operation(&mut self, ty: &'static str, depth: u32) -> String {
        let (a, b) = (self.number(ty, depth), self.number(ty, depth));
        let operators = [
            ("+", "add"),
            ("-", "sub"),
            ("*", "mul"),
            ("/", "div"),
            ("%", "rem"),
            ("<<", "shl"),
            (">>", "shr"),
        ];
        let (sign, name) = self.pick(&operators);
        match self.rng.u8(..8) {
            0 => format!("({a} {} !{b})", self.pick(&["&", "|", "^"])),
            1 => format!("{a}.{}({b})", self.pick(&["min", "max"])),
            2 => format!("({a}.rotate_left({b}.leading_zeros()).count_ones() as {ty})"),
            _ => self.either(
                format!("({a} {sign} {b})"),
                match name {
                    "shl" | "shr" => format!("{a}.wrapping_{name}({b} as u32)"),
                    "div" | "rem" => format!("unless_zero({a}, {b}, {ty}::wrapping_{name})"),
                    _ => format!("{a}.wrapping_{name}({b})"),
                },
            ),
        }
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let (ty, sign) = (
            self.pick(&NUMBERS),
            self.pick(&["<", "<=", ">", ">=", "==", "!="]),
        );
        match self.rng.u8(..4) {
            0 if depth > 0 => {
                let (a, b) = (self.condition(depth - 1), self.condition(depth - 1));
                format!("({a} {} !{b})", self.pick(&["&&", "||"]))
            }
            // Instances then part ways.
            1 => format!("({} == 0usize)", self.index("3usize", depth)),
            _ => format!(
                "({} {sign} {})",
                self.number(ty, depth),
                self.number(ty, depth)
            ),
        }
    }
}
