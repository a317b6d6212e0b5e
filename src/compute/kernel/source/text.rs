//! Lays out C source.

pub(super) fn indent(text: &str) -> String {
    let mut depth = 0;
    let mut indented = String::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        depth -= usize::from(line.starts_with('}'));
        indented.extend([&"    ".repeat(depth), line, "\n"]);
        depth += usize::from(line.ends_with('{'));
    }
    indented
}

pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().collect::<Vec<_>>().join("\n")
}

/// An unrolled loop of `k` from 0 to `count`, so that arrays indexed by it stay in registers.
pub(super) fn unrolled(count: impl std::fmt::Display, body: &str) -> String {
    format!("#pragma unroll\nfor (int k = 0; k < {count}; ++k) {{\n{body}\n}}")
}
