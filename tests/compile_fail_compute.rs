//! Mistakes in expressions are compile errors, with messages that say what to do.

#[test]
fn mistakes_in_expressions_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compute/fail/*.rs");
}
