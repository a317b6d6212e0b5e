//! Statements in C.

use super::dialect::Dialect;
use super::element::{
    from_bits, literal, load, memory_type, store, to_bits, value_type, vector_type,
};
use super::scalar::{Arithmetic, operation};
use crate::compute::ir::{BinaryOp, Id, Type};
use crate::device::Access;
use crate::gpu::ir::{Array, Fence, Formula, Kernel, Place, Space, Statement};

/// The kernel as a function called `name`.
pub(super) fn function(dialect: Dialect, kernel: &Kernel, name: &str) -> String {
    let mut printer = Printer {
        dialect,
        kernel,
        names: (0..kernel.values.len()).map(|n| format!("v{n}")).collect(),
        text: String::new(),
    };
    printer.open(name);
    printer.block(&kernel.body);
    printer.text + "}\n"
}

struct Printer<'a> {
    dialect: Dialect,
    kernel: &'a Kernel,
    /// How each value is written: a literal stands for itself.
    names: Vec<String>,
    text: String,
}

impl Printer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    fn name(&self, id: Id) -> &str {
        &self.names[id.index()]
    }

    fn define(&mut self, id: Id, value: &str) {
        let ty = value_type(self.kernel.type_of(id));
        self.line(format!("const {ty} {} = {value};", self.name(id)));
    }

    /// Opens the function, and declares its arrays.
    fn open(&mut self, name: &str) {
        let kernel = self.kernel;
        // A compiler may move what a restricted pointer touches across a barrier.
        let shares_writes = kernel
            .statements()
            .any(|step| *step == Statement::Barrier(Fence::Device));
        let (mut parameters, mut declarations) = (Vec::new(), Vec::new());
        for (n, array) in kernel.arrays.iter().enumerate() {
            let ty = memory_type(array.element);
            declarations.push(match array.space {
                Space::Device { access, start } => {
                    let (space, restrict) = match access {
                        Access::Read => ("GLOBAL const", " RESTRICT"),
                        Access::Write if shares_writes => ("GLOBAL", ""),
                        Access::Write => ("GLOBAL", " RESTRICT"),
                    };
                    parameters.push(format!("{space} char*{restrict} buffer{n}"));
                    format!("{space} {ty}* a{n} = ({space} {ty}*)(buffer{n} + p.word[{start}]);")
                }
                Space::Group(len) => format!("SHARED {ty} a{n}[{len}];"),
                Space::Thread(1) => format!("{ty} a{n};"),
                Space::Thread(len) => format!("{ty} a{n}[{len}];"),
            });
        }
        if kernel.has_arguments_in_buffer {
            parameters.push("GLOBAL const Params* RESTRICT params".into());
            declarations.insert(0, "const Params p = *params;".into());
        } else {
            parameters.push("const Params p".into());
        }
        self.line(format!(
            "typedef struct {{ u64 word[{}]; }} Params;\nKERNEL({}) void {name}({}) {{\n{}",
            kernel.arguments,
            kernel.group_size,
            parameters.join(", "),
            declarations.join("\n"),
        ));
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|step| self.statement(step));
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Let(id, formula) => {
                let value = self.formula(self.kernel.type_of(id), formula);
                match formula {
                    Formula::Literal(_) => self.names[id.index()] = value,
                    _ => self.define(id, &value),
                }
            }
            Statement::Load(ref values, place) => self.load(values, place),
            Statement::Store(place, ref values) => self.store(place, values),
            Statement::Atomic {
                previous,
                op,
                place,
                value,
            } => self.atomic(previous, op, place, value),
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } => {
                self.line(format!("if ({}) {{", self.name(condition)));
                self.block(then);
                if !otherwise.is_empty() {
                    self.line("} else {");
                    self.block(otherwise);
                }
                self.line("}");
            }
            Statement::Loop(ref body) => {
                self.line("for (;;) {\nMAY_NEVER_END;");
                self.block(body);
                self.line("}");
            }
            Statement::For {
                counter,
                start,
                end,
                step,
                is_cold,
                ref body,
            } => {
                let ty = value_type(self.kernel.type_of(counter));
                let hint = if is_cold { "#pragma unroll 1\n" } else { "" };
                let [n, start, end, step] = [counter, start, end, step].map(|id| self.name(id));
                self.line(format!(
                    "{hint}for ({ty} {n} = {start}; {n} < {end}; {n} += {step}) {{"
                ));
                self.block(body);
                self.line("}");
            }
            Statement::Break => self.line("break;"),
            Statement::Return => self.line("return;"),
            Statement::Barrier(Fence::Group) => self.line("BARRIER;"),
            Statement::Barrier(Fence::Device) => self.line("DEVICE_BARRIER;"),
        }
    }

    fn formula(&self, ty: Type, formula: Formula) -> String {
        let name = |id| self.name(id);
        let everyone = u32::MAX >> (32 - self.kernel.group_size.min(32));
        match (formula, self.dialect) {
            (Formula::Literal(bits), _) => literal(ty, bits),
            (Formula::Scalar(op), dialect) => {
                operation(Arithmetic { dialect, ty }, op, name, |id| {
                    self.kernel.type_of(id)
                })
            }
            (Formula::HighProduct(a, b), _) => format!("HIGH_HALF({}, {})", name(a), name(b)),
            (Formula::Argument(position), _) => format!("p.word[{}]", name(position)),
            (Formula::Thread, _) => "(u32)THREAD".into(),
            (Formula::Group, _) => "(u32)GROUP".into(),
            (Formula::Shuffle(value, lane), Dialect::Cuda) => {
                format!(
                    "__shfl_sync({everyone:#x}u, {}, {})",
                    name(value),
                    name(lane)
                )
            }
            (Formula::Shuffle(own, _), Dialect::OpenCl) => name(own).into(),
        }
    }

    /// The element as C names it, and its array.
    fn place(&self, Place { array, index }: Place) -> (String, Array) {
        let declared = self.kernel.arrays[array];
        match declared.space {
            Space::Thread(1) => (format!("a{array}"), declared),
            _ => (format!("a{array}[{}]", self.name(index)), declared),
        }
    }

    /// Declares `name`, which holds a vector as `bits` and as elements. Gives the type of `bits`.
    fn declare_vector(&mut self, name: &str, ty: Type, len: usize) -> String {
        let (bits, element) = (vector_type(self.dialect, ty, len), memory_type(ty));
        self.line(format!(
            "union {{ {bits} bits; {element} at[{len}]; }} {name};"
        ));
        bits
    }

    fn load(&mut self, values: &[Id], place: Place) {
        let (at, Array { element, .. }) = self.place(place);
        if let [value] = *values {
            return self.define(value, &load(element, &at));
        }
        let vector = format!("{}s", self.name(values[0]));
        let bits = self.declare_vector(&vector, element, values.len());
        self.line(format!("{vector}.bits = *(GLOBAL const {bits}*)&{at};"));
        for (k, &value) in values.iter().enumerate() {
            self.define(value, &load(element, &format!("{vector}.at[{k}]")));
        }
    }

    fn store(&mut self, place: Place, values: &[Id]) {
        let (at, Array { element, .. }) = self.place(place);
        if let [value] = *values {
            return self.line(format!("{at} = {};", store(element, self.name(value))));
        }
        self.line("{");
        let bits = self.declare_vector("vector", element, values.len());
        for (k, &value) in values.iter().enumerate() {
            self.line(format!(
                "vector.at[{k}] = {};",
                store(element, self.name(value))
            ));
        }
        self.line(match (self.dialect, element.size() * values.len()) {
            (Dialect::Cuda, 8 | 16) => format!("store_whole(&{at}, vector.bits);\n}}"),
            _ => format!("*(GLOBAL {bits}*)&{at} = vector.bits;\n}}"),
        });
    }

    fn atomic(&mut self, previous: Id, op: BinaryOp, place: Place, value: Id) {
        let (at, Array { element: ty, space }) = self.place(place);
        let (dialect, value) = (self.dialect, self.name(value).to_owned());
        let pointer = |ty| match (dialect, space) {
            (Dialect::Cuda, _) => format!("({}*)&{at}", memory_type(ty)),
            (_, Space::Group(_)) => format!("(volatile SHARED {}*)&{at}", memory_type(ty)),
            _ => format!("(volatile GLOBAL {}*)&{at}", memory_type(ty)),
        };
        let (word, is_wide) = (Type::unsigned(ty.size()), ty.size() == 8);
        let call = |operation: &str| match (dialect, is_wide) {
            (Dialect::Cuda, _) => format!("atomic{operation}"),
            (Dialect::OpenCl, false) => format!("atomic_{}", operation.to_lowercase()),
            (Dialect::OpenCl, true) => format!("atom_{}", operation.to_lowercase()),
        };
        let is_built_in = match dialect {
            Dialect::Cuda => op == BinaryOp::Add || !ty.is_float(),
            Dialect::OpenCl => !ty.is_float() && (op == BinaryOp::Add || !is_wide),
        };
        if is_built_in {
            // CUDA has only unsigned forms of those to which a sign makes no difference.
            let is_typed = ty.is_float() || matches!(op, BinaryOp::Min | BinaryOp::Max);
            let ty = if is_typed { ty } else { word };
            let (function, name) = (call(&format!("{op:?}")), value_type(ty));
            let call = format!("{function}({}, ({name}){value})", pointer(ty));
            return self.define(previous, &call);
        }
        // The first guess is 0, because a plain read of the element would be a race.
        let (seen, bits) = (format!("{}s", self.name(previous)), value_type(word));
        let swap = call(if dialect == Dialect::Cuda {
            "CAS"
        } else {
            "cmpxchg"
        });
        self.line(format!(
            "{bits} {seen} = 0;
            for (;;) {{
                const {bits} guess = {seen};
                const {name} before = {before}, after = {after};
                {seen} = {swap}({pointer}, guess, {written});
                if ({seen} == guess) break;
            }}",
            name = value_type(ty),
            before = from_bits(ty, "guess"),
            after = Arithmetic { dialect, ty }.binary(op, "before", &value),
            pointer = pointer(word),
            written = format_args!("({bits}){}", to_bits(ty, "after")),
        ));
        self.define(previous, &from_bits(ty, &seen));
    }
}
