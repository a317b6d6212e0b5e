//! Elementwise work.

use devbuf::prelude::*;
use devbuf_benches::Contest;

pub fn run(cases: &Contest) -> Result<()> {
    images(cases)?;
    broadcasts(cases)?;
    views(cases)?;
    halves::<f16>(cases, "f16")?;
    halves::<bf16>(cases, "bf16")?;
    functions::<f32>(cases, "f32")?;
    functions::<f64>(cases, "f64")?;
    tiny(cases)
}

fn images(cases: &Contest) -> Result<()> {
    let normalise = |x: &View<'_, u8, Cpu>, mean: &Buffer<f32, Cpu>, scale: &Buffer<f32, Cpu>| {
        x.zip_map3(mean, scale, |x, mean, scale| {
            (x.cast::<f32>() - mean) * scale
        })
    };
    for shape in [&[1080, 1920, 3][..], &[8, 224, 224, 4]] {
        let channels = &shape[shape.len() - 1..];
        let (x, m, s) = (
            cases.array('x', shape)?,
            cases.array('m', channels)?,
            cases.array('s', channels)?,
        );
        cases.time(
            &format!("normalise a u8 image {shape:?}"),
            &["($x - $m) * $s"],
            || normalise(&x.view(), &m, &s),
        )?;
    }
    let (x, m, s) = (
        cases.array('x', &[720, 1280, 3])?,
        cases.array('m', &[3, 1, 1])?,
        cases.array('s', &[3, 1, 1])?,
    );
    let code = [
        "np.multiply($x.transpose(2, 0, 1) - $m, $s, order='C')",
        "($x.permute(2, 0, 1).contiguous() - $m) * $s",
        "($x.transpose(2, 0, 1) - $m) * $s",
    ];
    cases.time("normalise 720×1280×3 u8 into planes", &code, || {
        normalise(&x.view().permute(&[2, 0, 1])?, &m, &s)
    })
}

fn broadcasts(cases: &Contest) -> Result<()> {
    for (name, left, right) in [
        ("add a bias to 4096×300", &[4096, 300][..], &[300][..]),
        ("add a column to 100000×10", &[100_000, 10], &[100_000, 1]),
        (
            "add to the channels of 16×64×28×28",
            &[16, 64, 28, 28],
            &[64, 1, 1],
        ),
    ] {
        let (a, b) = (
            cases.array::<f32>('a', left)?,
            cases.array::<f32>('b', right)?,
        );
        cases.time(name, &["$a + $b"], || a.zip_map(&b, |a, b| a + b))?;
    }
    let (a, b) = (
        cases.array::<f32>('a', &[1500, 1])?,
        cases.array::<f32>('b', &[1100])?,
    );
    cases.time("outer product 1500×1100", &["$a * $b"], || {
        a.zip_map(&b, |a, b| a * b)
    })
}

/// 400 operations.
fn long_chain(x: Expr<f32, impl Node>) -> Expr<f32, impl Node> {
    fn ten(x: Expr<f32, impl Node>) -> Expr<f32, impl Node> {
        ((((x * 0.5 + 0.25) * 1.5 + 0.125) * 0.75 - 0.5) * 1.25 + 0.375) * 1.375 + 0.0625
    }
    fn fifty(x: Expr<f32, impl Node>) -> Expr<f32, impl Node> {
        ten(ten(ten(ten(ten(x)))))
    }
    fifty(fifty(fifty(fifty(fifty(fifty(fifty(fifty(x))))))))
}

fn views(cases: &Contest) -> Result<()> {
    for side in [1000, 3001] {
        let (a, b) = (
            cases.array::<f32>('a', &[side; 2])?,
            cases.array::<f32>('b', &[side; 2])?,
        );
        cases.time(&format!("a + b.T, {side}²"), &["$a + $b.T"], || {
            a.zip_map(&b.view().transpose(), |a, b| a + b)
        })?;
    }
    // NumPy and PyTorch keep the input's order, so they transpose nothing.
    let a = cases.array::<f32>('a', &[1200, 900])?;
    cases.time("2 * a.T + 1, 1200×900", &["2 * $a.T + 1"], || {
        a.view().transpose().map(|a| 2.0 * a + 1.0)
    })?;
    cases.time("exp(a.T), 1200×900", &["$.exp($a.T)"], || {
        a.view().transpose().map(|a| a.exp())
    })?;
    cases.time("2 * a[:, ::2], 1200×900", &["2 * $a[:, ::2]"], || {
        a.view().step_by(1, 2)?.map(|a| 2.0 * a)
    })?;
    cases.time("2 * a[::3, ::5], 1200×900", &["2 * $a[::3, ::5]"], || {
        a.view().step_by(0, 3)?.step_by(1, 5)?.map(|a| 2.0 * a)
    })?;
    let flipped = ["$a + $a[:, ::-1]", "$a + $a.flip(1)"];
    cases.time("a + a[:, ::-1], 1200×900", &flipped, || {
        a.zip_map(&a.view().reverse(1)?, |a, b| a + b)
    })?;

    let window = |top: usize, left: usize| {
        a.view()
            .slice(0, top..top + 1198)?
            .slice(1, left..left + 898)
    };
    let stencil = ["0.25 * ($a[:-2, 1:-1] + $a[2:, 1:-1] + $a[1:-1, :-2] + $a[1:-1, 2:])"];
    cases.time("four-point stencil, 1200×900", &stencil, || {
        window(0, 1)?.zip_map4(
            &window(2, 1)?,
            &window(1, 0)?,
            &window(1, 2)?,
            |a, b, c, d| 0.25 * (a + b + c + d),
        )
    })?;
    let a = cases.array::<f64>('a', &[20_000, 33])?;
    cases.time(
        "differences along 20000×33 f64",
        &["$a[:, 1:] - $a[:, :-1]"],
        || {
            a.view()
                .slice(1, 1..)?
                .zip_map(&a.view().slice(1, ..32)?, |a, b| a - b)
        },
    )?;

    let a = cases.array::<f32>('a', &[300, 500])?;
    let ten = "((((x * 0.5 + 0.25) * 1.5 + 0.125) * 0.75 - 0.5) * 1.25 + 0.375) * 1.375 + 0.0625";
    let chain = format!("__import__('functools').reduce(lambda x, _: {ten}, range(40), $a.T)");
    cases.time("400 operations on a.T, 300×500", &[&chain], || {
        a.view().transpose().map(long_chain)
    })
}

fn halves<T: Float>(cases: &Contest, ty: &str) -> Result<()> {
    let (a, b) = (
        cases.array::<T>('a', &[2_000_000])?,
        cases.array::<T>('b', &[2_000_000])?,
    );
    cases.time(&format!("a + b, 2e6 {ty}"), &["$a + $b"], || {
        a.zip_map(&b, |a, b| a + b)
    })?;
    let code = ["$a.astype('float32')", "$a.float()"];
    cases.time(&format!("2e6 {ty} to f32"), &code, || a.cast::<f32>())
}

fn functions<T: Float>(cases: &Contest, ty: &str) -> Result<()> {
    let a = cases.array::<T>('a', &[500_000])?;
    cases.time(&format!("sin, 5e5 {ty}"), &["$.sin($a)"], || {
        a.map(|a| a.sin())
    })?;
    cases.time(&format!("ln, 5e5 {ty}"), &["$.log($a)"], || {
        a.map(|a| a.ln())
    })?;
    let code = ["1 / (1 + $.exp(-$a))", "$a.sigmoid()"];
    cases.time(&format!("sigmoid, 5e5 {ty}"), &code, || {
        a.map(|a| constant(T::one()) / ((-a).exp() + T::one()))
    })
}

fn tiny(cases: &Contest) -> Result<()> {
    let (a, b) = (
        cases.array::<f32>('a', &[4, 4])?,
        cases.array::<f32>('b', &[4])?,
    );
    cases.time("a + a, 4×4", &["$a + $a"], || a.zip_map(&a, |a, b| a + b))?;
    cases.time("a.T + b, 4×4", &["$a.T + $b"], || {
        a.view().transpose().zip_map(&b, |a, b| a + b)
    })
}
