//! Mistakes in expressions and kernels are compile errors, with messages that say what to do.

#[test]
fn mistakes_in_expressions_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compute/fail/*.rs");
}

#[test]
fn mistakes_in_kernels_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/kernel/fail/*.rs");
}
