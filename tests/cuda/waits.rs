//! Which launches of a `#[kernel]` wait, to learn whether an index was out of range.

use devbuf::kernel::{Atomic, Row, RowMut, across, kernel, position};
use devbuf::prelude::*;

use crate::support::{gpu_with_compiler, sim_with};

#[kernel]
fn proven(out: RowMut<u32>, x: Row<u32>, counts: &[Atomic<u32>], table: &[u32], key: u8) {
    let mut total = table[1] + table[position(0)] + table.get(key as usize).unwrap_or(0);
    for at in 0..table.len() {
        total += table[at];
    }
    for at in 0..3 {
        total += x[at];
    }
    total += across(x.len()).sum(|j| x[j]);
    counts[key as usize].add(1);
    out.fill(|j| x[j] + total);
}

#[kernel]
fn gather(y: &mut u32, index: u32, table: &[u32]) {
    *y = table[index as usize];
}

#[test]
fn only_a_launch_that_could_fail_waits() -> Result<()> {
    let Some((sim, gpu)) = sim_with(&[]).zip(gpu_with_compiler()) else {
        return Ok(());
    };
    let ones = |shape: &[usize]| Buffer::full(&gpu, shape, 1);
    let (mut out, x) = (ones(&[2, 3])?, ones(&[2, 3])?);
    let (mut counts, table) = (ones(&[256])?, ones(&[4])?);
    proven(&mut out, &x, &mut counts, &table, 9)?;
    sim.never_blocks(|| proven(&mut out, &x, &mut counts, &table, 9))?;
    assert_eq!(out.to_vec()?, [13; 6]);

    gather(&mut out, &x, &table)?;
    let before = sim.host_blocks();
    gather(&mut out, &x, &table)?;
    assert!(sim.host_blocks() > before);
    Ok(())
}
