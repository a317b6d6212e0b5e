//! What is true only on a device that compiles kernels.

use std::panic::{AssertUnwindSafe, catch_unwind};

use devbuf::compute::kernel::trace;
use devbuf::kernel::{Row, RowMut, across, kernel};
use devbuf::prelude::*;

use crate::handwritten::{Misuse, run};

#[kernel]
fn zebra(okapi: RowMut<i32>, giraffe: Row<i32>, lemur: i32) {
    let walrus = across(giraffe.len()).sum(|narwhal| giraffe[narwhal]);
    okapi.fill(|narwhal| giraffe[narwhal] * lemur + walrus);
}

pub fn new_lengths_and_scalars_compile_nothing(device: &impl Compute) -> Result<()> {
    for (turn, shape) in [[3, 100], [5, 90], [2, 120]].iter().enumerate() {
        let (mut out, x) = (
            Buffer::zeros(device, shape)?,
            Buffer::full(device, shape, 1)?,
        );
        let (result, uses) = trace(|| zebra(&mut out, &x, turn as i32));
        result?;
        assert_eq!(out.to_vec()?, vec![(turn + shape[1]) as i32; out.len()]);
        assert!(uses.len() == 1 && (turn == 0 || !uses[0].was_compiled()));
    }
    Ok(())
}

pub fn no_name_of_the_users_enters_the_source(device: &impl Compute) -> Result<()> {
    let (mut out, x) = (Buffer::zeros(device, &[4])?, Buffer::zeros(device, &[4])?);
    let (result, uses) = trace(|| zebra(&mut out, &x, 1));
    let source = uses[0].source();
    assert!(source.contains("devbuf_kernel"), "{source}");
    assert!(
        !["zebra", "okapi", "giraffe", "lemur", "walrus", "narwhal"]
            .iter()
            .any(|name| source.contains(name))
    );
    result
}

pub fn code_that_would_race_is_refused(device: &impl Compute) -> Result<()> {
    let outcomes = [
        catch_unwind(AssertUnwindSafe(|| {
            run::<{ Misuse::READ_WHILE_FILLING }>(device)
        })),
        catch_unwind(AssertUnwindSafe(|| {
            run::<{ Misuse::STORE_IN_LANES }>(device)
        })),
        catch_unwind(AssertUnwindSafe(|| run::<{ Misuse::LEAVE_LANES }>(device))),
        catch_unwind(AssertUnwindSafe(|| {
            run::<{ Misuse::LEAVE_A_BRANCH }>(&Cpu::new())?;
            run::<{ Misuse::LEAVE_A_BRANCH }>(device)
        })),
    ];
    let causes = [
        "cannot read its row",
        "cannot store",
        "cannot change or leave",
        "only a block or a loop",
    ];
    for (outcome, cause) in outcomes.into_iter().zip(causes) {
        let panic = outcome.unwrap_err();
        assert!(
            panic
                .downcast_ref::<&str>()
                .is_some_and(|message| message.contains(cause)),
            "{cause}"
        );
    }
    assert_eq!(run::<{ Misuse::NONE }>(device)?, [0, 1, 2]);
    Ok(())
}
