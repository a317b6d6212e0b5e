//! What is particular to the CPU.

use devbuf::kernel::{Row, RowMut, across, kernel, position};
use devbuf::prelude::*;
use rayon::prelude::*;

use crate::cases::{noise, shaped};

#[test]
fn an_angle_beyond_the_shortcut_spoils_no_output() -> Result<()> {
    #[kernel]
    fn set(y: &mut f32, x: f32) {
        *y = x.sin();
    }

    #[kernel]
    fn add(y: &mut f32, count: &mut u8, x: f32) {
        *count += 1;
        *y += x.sin();
    }

    #[kernel]
    fn sometimes(y: &mut f32, x: f32) {
        if x.sin() > 0.0 {
            return;
        }
        *y = 5.0;
    }

    #[kernel]
    fn rows(out: RowMut<f32>, x: f32) {
        if x.sin() > 0.0 {
            out.fill(|_| 5.0);
        }
    }

    let angles = Vec::from_iter((0..3000).map(|at| {
        if at > 1000 && at % 9 == 0 {
            1e20 * at as f32
        } else {
            at as f32
        }
    }));
    let (cpu, len) = (Cpu::new(), angles.len());
    let x = Buffer::from_slice(&cpu, &angles)?;
    let sines = x.map(|x| x.sin())?;
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| Buffer::full(&cpu, &[len], 1.0).unwrap());
    let mut counts = Buffer::zeros(&cpu, &[len])?;
    set(&mut a, &x)?;
    add(&mut b, &mut counts, &x)?;
    sometimes(&mut c, &x)?;
    rows(&mut d.view_mut().insert_axis(1)?, &x)?;
    assert!(a.to_vec()? == sines.to_vec()?);
    assert!(
        b.to_vec()? == sines.map(|sine| sine + 1.0)?.to_vec()? && counts.to_vec()? == [1; 3000]
    );
    assert!(
        c.to_vec()?
            == sines
                .map(|sine| sine.gt(0.0).select(1.0f32, 5.0))?
                .to_vec()?
    );
    assert!(
        d.to_vec()?
            == sines
                .map(|sine| sine.gt(0.0).select(5.0f32, 1.0))?
                .to_vec()?
    );
    Ok(())
}

#[test]
fn outputs_that_are_streamed_or_staged_match_closures() -> Result<()> {
    #[kernel]
    fn scale<T: Float>(y: &mut T, x: T, by: T) {
        *y = x * by;
    }

    fn check<T: Float>(len: usize) -> Result<()> {
        let cpu = Cpu::new().with_threads(3);
        let values = Vec::from_iter((0..len).map(|at| T::lit((at % 251) as f64)));
        let (x, by) = (Buffer::from_slice(&cpu, &values)?, T::lit(3.0));
        let mut y = Buffer::zeros(&cpu, &[len + 1])?;
        scale(
            &mut y.view_mut().slice(0, 1..)?,
            &x,
            &Scalar::new(&cpu, by)?,
        )?;
        let (found, expected) = (y.to_vec()?, x.map(|x| x * by)?.to_vec()?);
        assert!(found[0] == T::lit(0.0) && found[1..] == expected);
        Ok(())
    }
    check::<f64>((1 << 21) + 37)?;
    check::<f16>(70_001)
}

#[test]
fn positions_are_right_when_runs_follow_an_outer_axis() -> Result<()> {
    #[kernel]
    fn number(y: &mut u32) {
        *y = (position(0) * 3 + position(1)) as u32;
    }

    let mut y = Buffer::zeros(&Cpu::new().with_threads(3), &[100_001, 3])?;
    number(&mut y)?;
    assert!(y.to_vec()?.into_iter().eq(0..300_003));
    Ok(())
}

#[kernel]
fn row_sums(total: &mut f32, x: Row<f32>) {
    *total = across(x.len()).sum(|j| x[j]);
}

#[test]
fn threads_strides_and_instruction_sets_do_not_change_a_sum() -> Result<()> {
    let values = Vec::from_iter((0..300 * 5003).map(|at| noise(at) as f32 / 1e9 - 2.0));
    let sums = |cpu: Cpu, is_strided: bool| {
        let x = shaped(&cpu, &values, &[300, 5003])?;
        let columns = x.view().transpose().to_contiguous()?;
        let mut totals = Buffer::zeros(&cpu, &[300])?;
        row_sums(
            &mut totals,
            &if is_strided {
                columns.view().transpose()
            } else {
                x.view()
            },
        )?;
        totals.to_vec()
    };
    let first = sums(Cpu::new().with_threads(1), false)?;
    assert_eq!(first, sums(Cpu::new().with_threads(3), true)?);
    assert_eq!(first, sums(Cpu::new().portable(), false)?);
    Ok(())
}

#[test]
fn a_long_sum_keeps_its_precision() -> Result<()> {
    let (cpu, len) = (Cpu::new(), 1 << 24);
    let (tenth, mut total) = (Buffer::full(&cpu, &[1], 0.1f32)?, Buffer::zeros(&cpu, &[])?);
    row_sums(&mut total, &tenth.view().broadcast(&[len])?)?;
    let error = total.to_vec()?[0] / (0.1 * len as f32) - 1.0;
    assert!(error.abs() < 1e-4, "{error}");
    Ok(())
}

#[test]
fn kernels_run_under_a_lock_in_a_rayon_pool() -> Result<()> {
    let pixels = Buffer::full(&Cpu::new(), &[1 << 20], 3u8)?;
    let counts = std::sync::Mutex::new(Buffer::zeros(&Cpu::new(), &[4])?);
    (0..8)
        .into_par_iter()
        .try_for_each(|_| crate::gallery::histogram(&mut *counts.lock().unwrap(), &pixels))?;
    assert_eq!(counts.into_inner().unwrap().to_vec()?, [0, 0, 0, 8 << 20]);
    Ok(())
}
