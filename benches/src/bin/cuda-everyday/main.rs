//! Everyday shapes, types and strides on a card, against PyTorch. Each result is checked too.
//!
//! An argument chooses the rows that contain it, or one of its parts between `|`. On the stand-in
//! each case runs once on a few elements, and no speed is reported.

mod cases;
mod contest;

use devbuf::prelude::*;
use devbuf_benches::report_skip;

fn main() -> Result<()> {
    let Ok(gpu) = Cuda::new(0).inspect_err(|error| report_skip("CUDA", &error.to_string())) else {
        return Ok(());
    };
    let Some(contest) = contest::Contest::new(gpu) else {
        report_skip("CUDA", "PyTorch cannot reach a card");
        return Ok(());
    };
    cases::maps(&contest)?;
    contest.summarise("maps");
    cases::reductions(&contest)?;
    contest.summarise("reductions");
    cases::operations(&contest)?;
    contest.summarise("operations");
    Ok(())
}
