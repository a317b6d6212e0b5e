//! Writes the source of a kernel. The dialects differ only in a header and a few functions.
//!
//! Text is written flush left, and indented at the end by counting braces.

mod element;
mod map;
mod reduce;
mod value;

use super::class::{Access, Class, Form, INDEX, OUTPUT, TRACKS, reports_position};
use super::profile::{Dialect, Processor, Profile};
use super::{ENTRY, params};
use crate::compute::ir::{Op, Program, Type};
use element::{load, memory_type, value_type};

/// What each track is called in the source.
const NAMES: [&str; TRACKS] = ["in0", "in1", "in2", "in3", "out", "index", "position"];

const QUOTIENT: &str = "FUNCTION i64 quotient(i64 n, u64 magic, i64 shift) {
    return (i64)((HIGH_HALF((u64)n, magic) + (u64)n) >> shift);
}";

pub(super) fn generate(profile: &Profile, program: &Program, class: &Class) -> String {
    let has_lanes = profile.processor == Processor::Gpu;
    let writer = Writer {
        dialect: profile.dialect,
        has_lanes,
        program,
        class,
    };
    let (functions, kernel) = match class.form {
        Form::VectorMap => (String::new(), map::vector(&writer)),
        Form::ScatteredMap => (String::new(), map::scattered(&writer)),
        Form::LoopMap => (String::new(), map::looped(&writer)),
        Form::Rows(op) | Form::Columns(op) => {
            (reduce::functions(&writer, op), reduce::kernel(&writer, op))
        }
    };
    let scalars = program.constants().iter().map(|&ty| memory_type(ty));
    let sections = [
        format!(
            "#define GROUP_SIZE {}\n#define WIDTH {}",
            profile.group_size(),
            class.width
        ),
        element::header(profile.dialect, program),
        params::declaration(class, scalars),
        if class.kept_rank.max(class.reduced_rank) > 1 {
            QUOTIENT.into()
        } else {
            String::new()
        },
        writer.expression(),
        functions,
        kernel,
    ];
    let sections = sections.iter().filter(|section| !section.is_empty());
    sections
        .map(|section| indent(section))
        .collect::<Vec<_>>()
        .join("\n")
}

fn indent(text: &str) -> String {
    let mut depth = 0;
    let mut indented = String::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        depth -= usize::from(line.starts_with('}'));
        indented.extend([&"    ".repeat(depth), line, "\n"]);
        depth += usize::from(line.ends_with('{'));
    }
    indented
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().collect::<Vec<_>>().join("\n")
}

/// An unrolled loop of `k` from 0 to `count`, so that arrays indexed by it stay in registers.
fn unrolled(count: impl std::fmt::Display, body: &str) -> String {
    format!("#pragma unroll\nfor (int k = 0; k < {count}; ++k) {{\n{body}\n}}")
}

/// The pieces of source that maps and reductions share.
///
/// `at_NAME` is a track's value at the start of the current slot, and `k` counts within the slot.
struct Writer<'a> {
    dialect: Dialect,
    /// Whether the threads of a group ever share an output.
    has_lanes: bool,
    program: &'a Program,
    class: &'a Class,
}

impl Writer<'_> {
    /// The inputs that the program reads, each with its track.
    fn reads(&self) -> impl Iterator<Item = (usize, usize)> {
        let is_read = |slot: &usize| {
            let mut instructions = self.program.instructions().iter();
            instructions.any(|instruction| instruction.op == Op::Input(*slot))
        };
        let track = |slot| {
            if slot == 0 && self.class.in_place {
                OUTPUT
            } else {
                slot
            }
        };
        (0..self.program.inputs().len())
            .filter(is_read)
            .map(move |slot| (slot, track(slot)))
    }

    /// The type in memory of an operand.
    fn stored(&self, track: usize) -> Type {
        match self.class.form {
            _ if track != OUTPUT => self.program.inputs()[track],
            Form::Rows(op) | Form::Columns(op) if reports_position(op) => Type::I64,
            _ => self.program.output(),
        }
    }

    /// Where a track is in the arrays of `Params`.
    fn field(&self, track: usize) -> usize {
        self.class
            .tracks()
            .take_while(|&other| other != track)
            .count()
    }

    /// The program, as a function of one element of each input that it reads.
    fn expression(&self) -> String {
        let program = self.program;
        let inputs = self
            .reads()
            .map(|(slot, _)| format!("{} x{slot}", value_type(program.inputs()[slot])));
        let index = program.uses_index().then(|| "i64 index".to_owned());
        let scalars = program.constants().iter().enumerate();
        let scalars = scalars.map(|(position, &ty)| format!("{} c{position}", value_type(ty)));
        format!(
            "FUNCTION {} expression({}) {{\n{}\nreturn v{};\n}}",
            value_type(program.output()),
            inputs
                .chain(index)
                .chain(scalars)
                .collect::<Vec<_>>()
                .join(", "),
            value::statements(self.dialect, program),
            program.result().index(),
        )
    }

    /// Calls the expression, given the text of each track's current element or value.
    fn call(&self, current: impl Fn(usize) -> String) -> String {
        let inputs = self
            .reads()
            .map(|(_, track)| load(self.stored(track), &current(track)));
        let index = self.program.uses_index().then(|| current(INDEX));
        let scalars = self.program.constants().iter().enumerate();
        let scalars = scalars.map(|(position, &ty)| load(ty, &format!("p.c{position}")));
        format!(
            "expression({})",
            inputs
                .chain(index)
                .chain(scalars)
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    /// Opens the kernel, and declares a typed pointer to the start of each operand.
    fn open_kernel(&self) -> String {
        let inputs = self.class.inputs();
        let mut parameters: Vec<_> = inputs
            .clone()
            .map(|track| format!("GLOBAL const char* RESTRICT {}_storage", NAMES[track]))
            .collect();
        parameters.push("GLOBAL char* RESTRICT out_storage".into());
        if self.class.reduced_rank > 0 {
            parameters.push("GLOBAL Partial* partials".into());
        }
        let (last, fetch) = match params::fits_by_value(self.class, self.program.constants().len())
        {
            true => ("const Params p", ""),
            false => (
                "GLOBAL const Params* RESTRICT params",
                "const Params p = *params;",
            ),
        };
        let pointers = lines(inputs.chain([OUTPUT]).map(|track| {
            let access = if track == OUTPUT { "" } else { "const " };
            let ty = format!("GLOBAL {access}{}*", memory_type(self.stored(track)));
            let (name, field) = (NAMES[track], self.field(track));
            format!("{ty} {name} = ({ty})({name}_storage + p.start[{field}]);")
        }));
        format!(
            "KERNEL void {ENTRY}({}, {last}) {{\n{fetch}\n{pointers}
            const i64 group = p.first_group + (i64)GROUP;",
            parameters.join(", "),
        )
    }

    /// Splits `number` into the coordinates `NEST0`, `NEST1` and so on, along the first `rank` axes
    /// of `nest`.
    fn coordinates(&self, nest: &str, rank: usize, number: &str) -> String {
        let mut text = String::new();
        let mut rest = number.to_owned();
        for depth in (1..rank).rev() {
            let (axis, above) = (format!("p.{nest}[{depth}]"), format!("above_{nest}{depth}"));
            text += &format!(
                "const i64 {above} = quotient({rest}, {axis}.magic, {axis}.shift);
                const i64 {nest}{depth} = {rest} - {above} * {axis}.slots;\n"
            );
            rest = above;
        }
        if rank > 0 {
            text += &format!("const i64 {nest}0 = {rest};");
        }
        text
    }

    /// A track's value at the coordinates of `nest`, with `last` as the innermost, in elements.
    fn distance(&self, track: usize, nest: &str, rank: usize, last: &str) -> String {
        let field = self.field(track);
        let term = |depth, at: &str| format!("{at} * p.{nest}[{depth}].stride[{field}]");
        let outer = (0..rank - 1).map(|depth| term(depth, &format!("{nest}{depth}")));
        let inner = match nest == self.slot_nest().0 {
            true => self.along_slot(track, last),
            false => term(rank - 1, last),
        };
        outer.chain([inner]).collect::<Vec<_>>().join(" + ")
    }

    /// Declares `PREFIX_NAME` for each track, at the kept coordinates with `last` as the innermost.
    fn kept_offsets(&self, prefix: &str, last: &str) -> String {
        lines(self.class.tracks().map(|track| {
            let distance = self.distance(track, "kept", self.class.kept_rank, last);
            // An operand's start is already in its pointer.
            let start = match track > OUTPUT {
                true => format!("p.start[{}] + ", self.field(track)),
                false => String::new(),
            };
            format!("const i64 {prefix}_{} = {start}{distance};", NAMES[track])
        }))
    }

    /// The name and rank of the nest whose innermost axis the slots lie along.
    fn slot_nest(&self) -> (&'static str, usize) {
        match self.class.form {
            Form::Rows(_) => ("reduced", self.class.reduced_rank),
            _ => ("kept", self.class.kept_rank),
        }
    }

    /// How far a track moves in `steps` elements along the slots' axis.
    fn along_slot(&self, track: usize, steps: &str) -> String {
        let (nest, rank) = self.slot_nest();
        match self.class.access[track] {
            Access::Vector | Access::Consecutive => steps.to_owned(),
            Access::Repeated | Access::Unused => "0".to_owned(),
            Access::Strided => {
                format!(
                    "{steps} * p.{nest}[{}].stride[{}]",
                    rank - 1,
                    self.field(track)
                )
            }
        }
    }

    /// Element `k` of the slot: in memory for an operand, and otherwise the track's value.
    fn element(&self, track: usize) -> String {
        let name = NAMES[track];
        let offset = format!("at_{name} + {}", self.along_slot(track, "k"));
        if track > OUTPUT {
            offset
        } else {
            format!("{name}[{offset}]")
        }
    }

    /// As [`element`](Self::element), after [`load_vectors`](Self::load_vectors).
    fn loaded_element(&self, track: usize) -> String {
        match self.class.access[track] {
            Access::Vector => format!("{}_slot.at[k]", NAMES[track]),
            _ => self.element(track),
        }
    }

    /// Declares a variable that holds a whole slot of an operand. Also gives the type of its `bits`.
    fn vector(&self, track: usize, name: &str) -> (String, String) {
        let ty = self.stored(track);
        let bits = element::vector_type(self.dialect, ty, self.class.width);
        (
            format!(
                "union {{ {bits} bits; {} at[WIDTH]; }} {name};",
                memory_type(ty)
            ),
            bits,
        )
    }

    /// Loads the whole slot of each input that is aligned for it.
    fn load_vectors(&self) -> String {
        let tracks = self.reads().map(|(_, track)| track);
        lines(tracks.filter(|&track| self.class.access[track] == Access::Vector).map(|track| {
            let name = NAMES[track];
            let (declaration, bits) = self.vector(track, &format!("{name}_slot"));
            format!("{declaration}\n{name}_slot.bits = *(GLOBAL const {bits}*)({name} + at_{name});")
        }))
    }
}
