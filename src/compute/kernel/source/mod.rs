//! Writes the source of a kernel. The dialects differ only in a header and a few functions.
//!
//! Text is written flush left, and indented at the end by counting braces.

mod element;
mod map;
mod reduce;
mod text;
mod value;
mod writer;

use super::class::{Class, Form};
use super::params;
use super::profile::{Processor, Profile};
use crate::compute::ir::Program;
use element::memory_type;
use text::indent;
pub(crate) use writer::ENTRY;
use writer::Writer;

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
