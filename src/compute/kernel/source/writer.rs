//! The pieces of source that maps and reductions share.

use super::element::{self, load, memory_type, value_type};
use super::text::lines;
use super::value;
use crate::compute::ir::{Op, Program, Type};
use crate::compute::kernel::class::{Access, Class, Form, INDEX, OUTPUT, TRACKS, reports_position};
use crate::compute::kernel::params;
use crate::compute::kernel::profile::Dialect;

/// The name of the kernel in every generated source.
pub(crate) const ENTRY: &str = "devbuf_kernel";

/// What each track is called in the source.
pub(super) const NAMES: [&str; TRACKS] = ["in0", "in1", "in2", "in3", "out", "index", "position"];

/// Writes for one program and layout class.
///
/// `at_NAME` is a track's value at the start of the current slot, and `k` counts within the slot.
pub(super) struct Writer<'a> {
    pub(super) dialect: Dialect,
    /// Whether the threads of a group ever share an output.
    pub(super) has_lanes: bool,
    pub(super) program: &'a Program,
    pub(super) class: &'a Class,
}

impl Writer<'_> {
    /// The inputs that the program reads, each with its track.
    pub(super) fn reads(&self) -> impl Iterator<Item = (usize, usize)> {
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
    pub(super) fn stored(&self, track: usize) -> Type {
        match self.class.form {
            _ if track != OUTPUT => self.program.inputs()[track],
            Form::Rows(op) | Form::Columns(op) if reports_position(op) => Type::I64,
            _ => self.program.output(),
        }
    }

    /// Where a track is in the arrays of `Params`.
    pub(super) fn field(&self, track: usize) -> usize {
        self.class
            .tracks()
            .take_while(|&other| other != track)
            .count()
    }

    /// The program, as a function of one element of each input that it reads.
    pub(super) fn expression(&self) -> String {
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
    pub(super) fn call(&self, current: impl Fn(usize) -> String) -> String {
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
    pub(super) fn open_kernel(&self) -> String {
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
    pub(super) fn coordinates(&self, nest: &str, rank: usize, number: &str) -> String {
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
    pub(super) fn distance(&self, track: usize, nest: &str, rank: usize, last: &str) -> String {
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
    pub(super) fn kept_offsets(&self, prefix: &str, last: &str) -> String {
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
    pub(super) fn slot_nest(&self) -> (&'static str, usize) {
        match self.class.form {
            Form::Rows(_) => ("reduced", self.class.reduced_rank),
            _ => ("kept", self.class.kept_rank),
        }
    }

    /// How far a track moves in `steps` elements along the slots' axis.
    pub(super) fn along_slot(&self, track: usize, steps: &str) -> String {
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
    pub(super) fn element(&self, track: usize) -> String {
        let name = NAMES[track];
        let offset = format!("at_{name} + {}", self.along_slot(track, "k"));
        if track > OUTPUT {
            offset
        } else {
            format!("{name}[{offset}]")
        }
    }

    /// As [`element`](Self::element), after [`load_vectors`](Self::load_vectors).
    pub(super) fn loaded_element(&self, track: usize) -> String {
        match self.class.access[track] {
            Access::Vector => format!("{}_slot.at[k]", NAMES[track]),
            _ => self.element(track),
        }
    }

    /// Declares a variable that holds a whole slot of an operand. Also gives the type of its `bits`.
    pub(super) fn vector(&self, track: usize, name: &str) -> (String, String) {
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
    pub(super) fn load_vectors(&self) -> String {
        let tracks = self.reads().map(|(_, track)| track);
        lines(tracks.filter(|&track| self.class.access[track] == Access::Vector).map(|track| {
            let name = NAMES[track];
            let (declaration, bits) = self.vector(track, &format!("{name}_slot"));
            format!("{declaration}\n{name}_slot.bits = *(GLOBAL const {bits}*)({name} + at_{name});")
        }))
    }
}
