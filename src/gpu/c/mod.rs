//! Prints the device IR as C. The dialects differ only in a header and a few functions.
//!
//! Text is written flush left, and indented at the end by counting braces.

mod dialect;
mod element;
mod printer;
mod scalar;

pub use dialect::Dialect;

use super::ir::Kernel;

impl Dialect {
    /// The name of the kernel in what [`print`](Self::print) writes.
    pub const ENTRY: &str = "devbuf_kernel";

    /// The complete source of a kernel.
    ///
    /// Its parameters are a pointer to byte 0 of each of a [`Dispatch`](super::Dispatch)'s buffers,
    /// and then its arguments, if it has any, as one struct by value.
    pub fn print(self, kernel: &Kernel) -> String {
        let function = printer::function(self, kernel, Self::ENTRY);
        indent(&(element::header(self, kernel) + &function))
    }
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
