//! Shares a sort among the CPU's threads: by rows, or by splitting those that are too few.

use std::ops::Range;
use std::slice;
use std::sync::Mutex;

use crate::buffer::Buffer;
use crate::device::Device;
use crate::error::Result;
use crate::ops::host::on_host;
use crate::process::lock;
use crate::simd::sort::Key;

/// Roughly the simple operations that a key takes.
const COST: usize = 64;
/// Uneven splits need several parts for each thread.
const PARTS_PER_THREAD: usize = 8;

/// # Safety
/// The keys are contiguous rows of `len`, and not empty.
pub(super) unsafe fn sort<K: Key, D: Device>(keys: &mut Buffer<K, D>, len: usize) -> Result<()> {
    let (total, rows) = (keys.len(), keys.len() / len);
    // SAFETY: the keys are exclusive and not empty.
    unsafe {
        on_host("sort", keys.raw(), [], |cpu, keys, []| {
            // SAFETY: each part is within the keys, and is given to one thread, once at a time.
            let own = |part: &Range<usize>| {
                slice::from_raw_parts_mut(keys.at::<K>(part.start as isize), part.len())
            };
            let (engine, row) = (cpu.engine(len * COST), |at: usize| at * len..(at + 1) * len);
            let threads = cpu.engine(COST).sharers(total);
            if threads == 1 || rows >= threads * PARTS_PER_THREAD {
                return engine.share(rows, &|rows| {
                    rows.for_each(|at| engine.isa.sort(own(&row(at))));
                    Ok(())
                });
            }
            let mut parts = Vec::from_iter((0..rows).map(row));
            for _ in 0..(threads * PARTS_PER_THREAD / rows).ilog2() {
                let halves = Mutex::new(Vec::new());
                cpu.engine(total / parts.len() * COST)
                    .share(parts.len(), &|some| {
                        for part in &parts[some] {
                            let middle = engine.isa.split(own(part));
                            lock(&halves).extend([
                                part.start..part.start + middle.start,
                                part.start + middle.end..part.end,
                            ]);
                        }
                        Ok(())
                    })?;
                parts = std::mem::take(&mut lock(&halves));
            }
            let sort = |some: Range<usize>| {
                parts[some]
                    .iter()
                    .for_each(|part| engine.isa.sort(own(part)));
                Ok(())
            };
            cpu.engine(total / parts.len() * COST)
                .share(parts.len(), &sort)
        })
    }
}
