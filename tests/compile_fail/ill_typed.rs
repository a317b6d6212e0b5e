use devbuf::kernel::{Array, kernel};

fn unmarked(x: f32) -> f32 {
    x
}

#[kernel]
fn calls_a_plain_function(y: &mut f32) {
    *y = unmarked(1.0);
}

#[kernel]
fn mixes_types(y: &mut f32, x: f64) {
    *y = x;
}

#[kernel]
fn indexes_by_another_type(y: &mut f32, x: &[f32], index: u32) {
    *y = x[index];
}

#[kernel]
fn gives_too_few_indices(y: &mut f32, x: Array<f32, 2>) {
    *y = x[0];
}

fn main() {}
