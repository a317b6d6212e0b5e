//! Random statements. Every loop ends, and every index is in range.

use crate::expressions::{NUMBERS, Variable, Writer};

impl Writer {
    pub fn body(&mut self) -> String {
        // With no nesting, the teams of a group stay together, which is another kind of launch.
        let depth = self.pick(&[0, 2, 3]);
        let first = self.count();
        format!(
            "let mut local = [a, 1i32, 2i32]; {first} {}",
            self.block(depth, 6)
        )
    }

    /// It ends by mixing its variables into `y`, so that each one matters.
    fn block(&mut self, depth: u32, len: usize) -> String {
        let outer = self.variables.len();
        let mut code: String = (0..len).map(|_| self.statement(depth) + "\n").collect();
        let names = self.variables.drain(outer..).map(|variable| variable.name);
        for name in names.chain(["local[1]".into()]) {
            code += &format!("*y = y.rotate_left(7u32) ^ ({name} as i64);\n");
        }
        code
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 8 } else { 13 }) {
            0..=2 => {
                let (name, ty) = (self.name(), self.pick(&NUMBERS));
                let code = format!("let mut {name} = {};", self.number(ty, 2));
                self.variables.push(Variable {
                    name,
                    ty,
                    is_mutable: true,
                });
                code
            }
            3 | 4 => self.assignment(),
            5 => self.count(),
            6 => {
                let (index, value) = (self.index("out.len()", 1), self.number("i32", 1));
                format!("{{ let (index, value) = ({index}, {value}); out[index] ^= value; }}")
            }
            7 => self.fill(),
            8 | 9 => {
                let (condition, then) = (self.condition(1), self.block(depth - 1, 2));
                format!(
                    "if {condition} {{ {then} {} }} else {{ {} }}",
                    self.jump(),
                    self.block(depth - 1, 1)
                )
            }
            _ => self.repeat(depth - 1),
        }
    }

    fn assignment(&mut self) -> String {
        let mutable = self.variables.iter().filter(|variable| variable.is_mutable);
        let mut places: Vec<_> = mutable
            .map(|variable| (variable.name.clone(), variable.ty))
            .collect();
        places.push((format!("local[{}]", self.index("3usize", 0)), "i32"));
        let (place, ty) = places.swap_remove(self.rng.usize(..places.len()));
        format!("({place}, local[0]) = ({}, local[2]);", self.number(ty, 2))
    }

    fn count(&mut self) -> String {
        let (index, value) = (self.index("bins.len()", 0), self.number("u32", 1));
        self.either(
            format!("bins[{index}].add({value});"),
            format!("add(&mut bins[{index}], {value});"),
        )
    }

    fn fill(&mut self) -> String {
        self.can_read_out = false;
        let (j, value) = self.with_value("usize", |writer| writer.number("i32", 2));
        self.can_read_out = true;
        let (kernel, sign) = match self.rng.bool() {
            true => (format!("out.fill(|{j}| {value});"), "="),
            false => (format!("out.update(|{j}, old| old ^ {value});"), "^="),
        };
        self.either(
            kernel,
            format!("for {j} in 0..out.len() {{ out[{j}] {sign} {value}; }}"),
        )
    }

    fn jump(&mut self) -> String {
        match (self.rng.choice(&self.loops).cloned(), self.rng.u8(..6)) {
            (Some(label), 0 | 1) => format!("break {label};"),
            (Some(label), 2 | 3) => format!("continue {label};"),
            (_, 4) => "return;".into(),
            _ => String::new(),
        }
    }

    fn repeat(&mut self, depth: u32) -> String {
        let (label, end) = (format!("'{}", self.name()), self.index("5usize", 1));
        self.loops.push(label.clone());
        let (n, block) = self.with_value("usize", |writer| writer.block(depth, 2));
        self.loops.pop();
        match self.rng.u8(..5) {
            0 => format!("{label}: for {n} in 1usize..={end} {{ {block} }}"),
            1 => format!("{label}: for {n} in (0usize..{end}).rev().step_by(2usize) {{ {block} }}"),
            2 => format!(
                "let mut {n} = {end}; {label}: while {n} > 0usize {{ {n} -= 1usize; {block} }}"
            ),
            3 => format!(
                "let mut {n} = {end}; {label}: loop {{ if {n} > 3usize {{ break; }} {n} += 1usize; {block} }}"
            ),
            _ => format!("{label}: for {n} in 0usize..{end} {{ {block} }}"),
        }
    }
}
