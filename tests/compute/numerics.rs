//! The example library, against plain loops.

#[path = "../../examples/numerics/library/mod.rs"]
mod library;

use devbuf::prelude::*;

use crate::cases::{noise, shaped};
use library::{conjugate_gradients, gelu, layer_norm, matmul, softmax};

#[track_caller]
fn assert_close<T: Float>(found: Vec<T>, expected: &[f64], tolerance: f64) {
    let close =
        |(found, expected): (&T, &f64)| (found.to_f64().unwrap() - expected).abs() <= tolerance;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(close),
        "{found:?} is not {expected:?}"
    );
}

pub fn example_layers_match_their_definitions(device: &impl Backend) -> Result<()> {
    let scores = shaped(device, &[1000.0, 0.0, 1000.0, 3f32.ln()], &[2, 2])?;
    assert_close(
        softmax(&scores, 0)?.to_vec()?,
        &[0.5, 0.25, 0.5, 0.75],
        1e-6,
    );

    let x = shaped(device, &[1.0, 3.0, 50.0, 30.0].map(f16::from_f32), &[2, 2])?;
    let normalised = layer_norm(&x, 1, f16::from_f32(1e-4))?;
    assert_close(normalised.to_vec()?, &[-1.0, 1.0, 1.0, -1.0], 1e-3);
    assert_close(
        normalised.map(gelu)?.to_vec()?,
        &[-0.1587, 0.8413, 0.8413, -0.1587],
        1e-3,
    );
    Ok(())
}

pub fn examples_keep_what_sixteen_bits_cannot_hold(device: &impl Backend) -> Result<()> {
    let x = shaped(device, &[300.0, -300.0].map(f16::from_f32), &[1, 2])?;
    assert_close(
        layer_norm(&x, 1, f16::EPSILON)?.to_vec()?,
        &[1.0, -1.0],
        1e-3,
    );

    let equal = Buffer::full(device, &[1 << 16], f16::ONE)?;
    assert_close(vec![softmax(&equal, 0)?.sum()?], &[1.0], 1e-3);

    let a = shaped(device, &[4.0, 1.0, 1.0, 3.0].map(f16::from_f32), &[2, 2])?;
    let b = Buffer::from_slice(device, &[600.0, 700.0].map(f16::from_f32))?;
    assert_close(
        conjugate_gradients(&a, &b, 2)?.to_vec()?,
        &[100.0, 200.0],
        0.2,
    );
    Ok(())
}

pub fn example_solver_converges_and_stays_there(device: &impl Backend) -> Result<()> {
    let a = shaped(
        device,
        &[4.0f32, 1.0, 0.0, 1.0, 3.0, -1.0, 0.0, -1.0, 2.0],
        &[3, 3],
    )?;
    for (b, x) in [([6.0, 4.0, 4.0], [1.0, 2.0, 3.0]), ([0.0; 3], [0.0; 3])] {
        assert_close(
            conjugate_gradients(&a, &Buffer::from_slice(device, &b)?, 5)?.to_vec()?,
            &x,
            1e-4,
        );
    }
    Ok(())
}

pub fn example_matmul_matches_plain_loops(device: &impl Backend) -> Result<()> {
    let (m, k, n) = (13, 5, 11);
    let values: Vec<f32> = (0..(m + n) * k)
        .map(|i| (noise(i) % 19) as f32 - 9.0)
        .collect();
    let (a, b_transposed) = values.split_at(m * k);
    let dot = |at: usize| {
        (0..k)
            .map(|i| a[at / n * k + i] * b_transposed[at % n * k + i])
            .sum()
    };

    let (a, b_transposed) = (
        shaped(device, a, &[m, k])?,
        shaped(device, b_transposed, &[n, k])?,
    );
    let c = matmul(&a, &b_transposed.view().permute(&[1, 0])?)?;
    assert_eq!(
        (c.shape(), c.to_vec()?),
        (&[m, n][..], (0..m * n).map(dot).collect::<Vec<f32>>())
    );
    assert!(matmul(&a, &b_transposed).is_err());
    Ok(())
}
