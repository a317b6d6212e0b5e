//! Which operations stay queued.

use devbuf::ops::{self, Random, Side};
use devbuf::prelude::*;

use crate::support::{gpu_with_compiler, sim_with};

#[test]
fn an_operation_that_needs_no_answer_never_waits() -> Result<()> {
    let Some((sim, gpu)) = sim_with(&[]).zip(gpu_with_compiler()) else {
        return Ok(());
    };
    let work = || {
        let x = Random::new(1).uniform::<f32, _>(&gpu, &[2100])?;
        let (top, positions) = ops::top_k(&ops::softmax(&x, 0)?, 3, 0)?;
        let totals = ops::cumulative_sum(&ops::take_or(&x, &positions, 0, 0.0)?, 0)?;
        let bins = ops::searchsorted(&ops::sort(&x, 0)?, &totals, Side::Left)?;
        let (_, top) = ops::sort_by_key(&bins, &top, 0)?;
        ops::var(&ops::concat(&[top, totals], 0)?, &[0], 0)
    };
    let expected = work()?.to_vec()?;
    assert_eq!(sim.never_blocks(work)?.to_vec()?, expected);
    Ok(())
}
