//! Work that is bound by memory, next to a plain copy or read of as many bytes, on one thread.

use std::hint::black_box;

use devbuf::prelude::*;
use devbuf_benches::{Contender, Target, measure, report};

const SHAPE: [usize; 2] = [6001, 5003];
const TARGET: Target = Target::Faster(0.85);

fn main() -> Result<()> {
    let cpu = Cpu::new().with_threads(1);
    let [rows, columns] = SHAPE;
    let len = rows * columns;
    let (a, b) = (
        Buffer::full(&cpu, &SHAPE, 1.5f32)?,
        Buffer::full(&cpu, &SHAPE, 2.5f32)?,
    );
    let halves = Buffer::full(&cpu, &SHAPE, f16::ONE)?;
    let image = Buffer::full(&cpu, &[len / 3, 3], 7u8)?;
    let (row, pixel) = (
        Buffer::full(&cpu, &[columns], 0.5f32)?,
        Buffer::full(&cpu, &[3], 0.5f32)?,
    );

    // The peers' memory is allocated as devbuf's is, so that it has the same kind of pages.
    let source = Buffer::full(&cpu, &[len], 1u64)?;
    let mut target = Buffer::full(&cpu, &[len], 2u64)?;
    let (source, mut target) = (source.host()?, target.host_mut()?);

    // The number is the bytes that are read and written for each element.
    let maps: [(_, usize, &dyn Fn() -> Result<()>); 6] = [
        ("a + b", 12, &|| a.zip_map(&b, |a, b| a + b).map(drop)),
        ("a + row", 8, &|| a.zip_map(&row, |a, b| a + b).map(drop)),
        ("2 * a.T", 8, &|| {
            a.view().transpose().map(|a| 2.0 * a).map(drop)
        }),
        ("2 * a[:, ::2]", 6, &|| {
            a.view().step_by(1, 2)?.map(|a| 2.0 * a).map(drop)
        }),
        ("a + a in f16", 4, &|| halves.map(|a| a + a).map(drop)),
        ("u8 pixels less a mean", 5, &|| {
            (image.zip_map(&pixel, |a, b| a.cast::<f32>() - b)).map(drop)
        }),
    ];
    for (name, bytes, work) in maps {
        let words = len * bytes / 16;
        let [ours, copy] = measure([
            Contender::new("devbuf", || work().expect("there is memory")),
            Contender::new("a copy", || {
                black_box(&mut target[..words]).copy_from_slice(&source[..words])
            }),
        ]);
        report(name, ours, copy, TARGET);
    }

    let reductions: [(&str, &dyn Fn() -> Result<()>); 6] = [
        ("sum", &|| a.sum().map(drop)),
        ("sum of a.T", &|| a.view().transpose().sum().map(drop)),
        ("row sums", &|| a.sum_axis(1).map(drop)),
        ("column sums", &|| a.sum_axis(0).map(drop)),
        ("argmax of rows", &|| a.argmax_axis(1).map(drop)),
        ("matrix times vector", &|| a.dot_axis(&row, 1).map(drop)),
    ];
    // A search for an absent byte reads with wide vectors, which a loop compiled here would not.
    let bytes: &[u8] = bytemuck::cast_slice(&source[..len / 2]);
    for (name, work) in reductions {
        let [ours, read] = measure([
            Contender::new("devbuf", || work().expect("there is memory")),
            Contender::new("a read", || memchr::memchr(0xff, black_box(bytes))),
        ]);
        report(name, ours, read, TARGET);
    }
    Ok(())
}
