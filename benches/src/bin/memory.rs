//! The cost of large allocations, and how time and memory grow with the data.

use devbuf::prelude::*;
use devbuf_benches::{Contender, Target, Timing, measure, report, report_peak};

const MIB: usize = 1 << 20;
const SMALL: usize = 64;
const LARGE: usize = 640;

fn main() -> Result<()> {
    // `Vec` has one thread to fill with.
    let cpu = Cpu::new().with_threads(1);
    allocation(&cpu);
    growth_of_time(&cpu);
    peak_memory(&cpu)
}

fn floats(mebibytes: usize) -> usize {
    mebibytes * MIB / size_of::<f32>()
}

fn allocation(cpu: &Cpu) {
    let len = floats(SMALL);
    let filled = || Buffer::full(cpu, &[len], 1.5f32).expect("there is memory");
    let vec = || Contender::new("Vec", || vec![1.5f32; len]);

    let [ours, peer] = measure([Contender::new("devbuf", filled), vec()]);
    report(
        "allocate, fill and free 64 MiB",
        ours,
        peer,
        Target::Faster(5.0),
    );

    let unpooled = || {
        cpu.clear_pool();
        filled()
    };
    let [ours, peer] = measure([Contender::new("devbuf", unpooled), vec()]);
    report("the same from an empty pool", ours, peer, Target::None);
}

/// Fills an input and transposes it into an output of the same size, all in fresh memory.
fn fill_and_transpose(cpu: &Cpu, mebibytes: usize) -> Result<()> {
    cpu.clear_pool();
    let input = Buffer::full(cpu, &[floats(mebibytes) / 4096, 4096], 1.5f32)?;
    input.view().transpose().to_contiguous().map(drop)
}

fn growth_of_time(cpu: &Cpu) {
    let [large, small] = measure([LARGE, SMALL].map(|mebibytes| {
        Contender::new("devbuf", move || {
            fill_and_transpose(cpu, mebibytes).expect("there is memory")
        })
    }));
    let scaled = Timing {
        name: "10 × 64 MiB",
        seconds: small.seconds * (LARGE / SMALL) as f64,
    };
    report(
        "allocate, fill and transpose 640 MiB",
        large,
        scaled,
        Target::Within(0.25),
    );
}

fn peak_memory(cpu: &Cpu) -> Result<()> {
    for mebibytes in [SMALL, LARGE] {
        let work = format!("peak memory: {mebibytes} MiB transposed into a new buffer");
        report_peak(cpu, &work, 2 * mebibytes, || {
            fill_and_transpose(cpu, mebibytes)
        })?;
    }
    // Most of these sizes cannot reuse an earlier block, so the pool fills and must evict.
    let (largest, pool) = (200, cpu.pool_stats().limit_bytes / MIB);
    let work = format!("peak memory: buffers of 1 to {largest} MiB in turn, {pool} MiB pool");
    report_peak(cpu, &work, largest + pool, || {
        (1..=largest)
            .step_by(3)
            .try_for_each(|size| Buffer::full(cpu, &[floats(size)], 1.5f32).map(drop))
    })
}
