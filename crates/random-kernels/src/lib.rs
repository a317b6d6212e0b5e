//! Writes seeded, well-typed kernels for `tests/kernel/random.rs`, each with a twin in plain Rust.

mod expressions;
mod statements;

use proc_macro::TokenStream;

use expressions::Writer;

const INPUTS: &str = "a: i32, b: u8, c: f32, table: &[u32]";

/// `cases!(first count)` is an array of `(source, launch, twin)`, with a seed for each.
///
/// # Panics
/// If the input is not two numbers.
#[proc_macro]
pub fn cases(input: TokenStream) -> TokenStream {
    let numbers = input
        .into_iter()
        .map(|token| token.to_string().parse().expect("a number"));
    let [first, count] = Vec::<u64>::from_iter(numbers)[..] else {
        panic!("give the first seed and a count");
    };
    let cases: String = (first..first + count).map(case).collect();
    format!("[{cases}]")
        .parse()
        .expect("the writer writes Rust")
}

fn case(seed: u64) -> String {
    let [kernel, plain] = [false, true].map(|is_plain| Writer::new(seed, is_plain).body());
    format!(
        "{{
            #[kernel]
            fn random(y: &mut i64, out: RowMut<i32>, bins: &[Atomic<u32>], row: Row<i16>, {INPUTS}) {{
                let at = position(0);
                {kernel}
            }}
            fn twin(y: &mut i64, out: &mut [i32], bins: &mut [u32], row: &[i16], {INPUTS}, at: usize) {{
                {plain}
            }}
            let launch: Launch<D> = |(y, out, bins), (row, a, b, c, table)| random(y, out, bins, row, a, b, c, table);
            ({kernel:?}, launch, twin as Twin)
        }},"
    )
}
