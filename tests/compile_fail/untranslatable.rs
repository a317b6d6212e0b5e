#![allow(unused_imports)]
use devbuf::kernel::{Array, Atomic, Row, RowMut, across, helper, kernel, position};

#[kernel]
fn matches(y: &mut u32, x: u32) {
    *y = match x {
        0 => 1,
        _ => 2,
    };
}

#[kernel]
fn prints(y: &mut u32) {
    println!("{y}");
}

#[kernel]
fn iterates(y: &mut f32, x: &[f32]) {
    for value in x {
        *y += value;
    }
}

#[kernel]
fn sums_an_iterator(y: &mut f32, x: &[f32]) {
    *y = x.iter().sum();
}

#[kernel]
fn has_an_unknown_method(y: &mut f32, x: f32) {
    *y = x.cbrt();
}

#[kernel]
fn keeps_a_closure(y: &mut f32) {
    let double = |x| x * 2.0;
}

#[kernel]
fn is_unsafe(y: &mut f32, x: &[f32]) {
    *y = unsafe { *x.get_unchecked(0) };
}

#[kernel]
fn gets_with_no_default(y: &mut f32, x: &[f32]) {
    let first = x.get(0);
}

#[kernel]
fn returns(x: f32) -> f32 {
    x
}

#[kernel]
fn writes_nothing(x: f32) {}

#[kernel]
fn writes_a_slice(y: &mut [f32]) {}

#[kernel]
fn writes_an_input(y: &mut f32, x: Row<f32>) {
    x[0] = 1.0;
}

#[kernel]
fn reads_an_atomic(y: &mut u32, counts: &[Atomic<u32>]) {
    *y = counts[0];
}

#[kernel]
fn mixes_updates(counts: &[Atomic<u32>]) {
    counts[0].add(1);
    counts[1].max(1);
}

#[kernel]
fn leaves_a_closure(out: RowMut<u32>) {
    loop {
        out.fill(|_| break);
    }
}

#[helper]
fn recurses(n: u32) -> u32 {
    recurses(n - 1)
}

#[helper]
fn asks_its_position() -> usize {
    position(0)
}

#[kernel]
fn is_conditional(y: &mut u32) {
    #[cfg(windows)]
    return;
    *y = 1;
}

fn main() {}
