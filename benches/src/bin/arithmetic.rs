//! Each kind of arithmetic on row-major arrays, against the best of NumPy, PyTorch and jitted JAX. An
//! argument chooses the cases that contain it.
//!
//! The rows give the mean and the worst of each family. Every case goes to standard error.

use std::time::Duration;

use devbuf::compute::element_index;
use devbuf::prelude::*;
use devbuf_benches::{Contest, thread_counts};

const SHAPE: [usize; 2] = [1750, 200];

type Cases = fn(&Contest) -> Result<()>;

fn main() -> Result<()> {
    for threads in thread_counts() {
        let contest = &Contest::new(threads, Duration::ZERO);
        let families: [(_, &[Cases]); _] = [
            (
                "choices and casts",
                &[choices::<u8>, choices::<i64>, choices::<f32>],
            ),
            (
                "integers",
                &[integers::<u8>, integers::<i32>, integers::<i64>],
            ),
            ("functions", &[functions::<f32>, functions::<f64>]),
            ("products", &[products::<f32>, products::<f64>]),
        ];
        for (name, types) in families {
            types.iter().try_for_each(|time| time(contest))?;
            contest.summarise(name, false);
        }
    }
    Ok(())
}

/// Times each `code => work` on two arrays of `T`.
macro_rules! cases {
    ($contest:ident, $shape:expr, |$a:ident, $b:ident| $($($code:literal)|+ => $work:expr,)*) => {{
        let ($a, $b) = ($contest.array::<T>('a', &$shape)?, $contest.array::<T>('b', &$shape)?);
        $(
            let code = [$($code),+];
            let name = format!("{} {:?} {}", T::DTYPE, $shape, code[0].replace("$.", "").replace('$', ""));
            if $contest.wants(&name) {
                $contest.point("arithmetic", &name, &code, || $work)?;
            }
        )*
        Ok(())
    }};
}

fn choices<T: Number>(contest: &Contest) -> Result<()> {
    let [one, two] = [1.0, 2.0].map(T::lit);
    cases! { contest, SHAPE, |a, b|
        "$.where($a > $b, $a, $b + 2)" => a.zip_map(&b, |a, b| a.gt(b).select(a, b + two)),
        "$.clip($a, 1, 2)" => a.map(|a| a.clamp(one, two)),
        "($a > 2).sum(1)" => a.map_reduce_axis(reduce::Sum, 1, |a| a.gt(two).cast::<i64>()),
        "$a.astype('f8')" | "$a.double()" => a.cast::<f64>(),
        "$a.astype('f2')" | "$a.half()" => a.cast::<f16>(),
        "$a.astype('i4')" | "$a.int()" => a.cast::<i32>(),
        "$a + $.arange(350000).reshape($a.shape)" => {
            a.map(|a| a.cast::<f64>() + element_index().cast::<f64>())
        },
    }
}

fn integers<T: Integer>(contest: &Contest) -> Result<()> {
    let [one, three, seven] = [1.0, 3.0, 7.0].map(T::lit);
    cases! { contest, SHAPE, |a, b|
        "$a // 7" => a.map(|a| a / seven),
        "$a % 7" => a.map(|a| a % seven),
        "$a // ($b | 1)" => a.zip_map(&b, |a, b| a / (b | one)),
        "$a >> ($b & 3)" => a.zip_map(&b, |a, b| a >> (b & three)),
        "($a % 7).sum(1)" => a.map_reduce_axis(reduce::Sum, 1, |a| (a % seven).cast::<i64>()),
    }
}

fn functions<T: Float>(contest: &Contest) -> Result<()> {
    cases! { contest, SHAPE, |a, b|
        "$a / $b" => a.zip_map(&b, |a, b| a / b),
        "$.fmod($a, $b)" => a.zip_map(&b, |a, b| a % b),
        "$a ** $b" => a.zip_map(&b, |a, b| a.pow(b)),
        "$a ** 2.0" => a.map(|a| a.pow(T::lit(2.0))),
        "$a ** 3" => a.map(|a| a.powi(3)),
        "$a ** -2" => a.map(|a| a.powi(-2)),
        "(($a - $b) ** 2).sum(1)" => {
            a.zip_map_reduce_axis(&b, reduce::Sum, 1, |a, b| (a - b).powi(2))
        },
        "$.log1p($a)" => a.map(|a| a.ln_1p()),
        "$.tanh($a)" => a.map(|a| a.tanh()),
        "$.arctan2($a, $b)" => a.zip_map(&b, |a, b| a.atan2(b)),
        "$.hypot($a, $b)" => a.zip_map(&b, |a, b| a.hypot(b)),
        "$.exp($a).sum(1)" => a.map_reduce_axis(reduce::Sum, 1, |a| a.exp()),
    }
}

fn products<T: Float>(contest: &Contest) -> Result<()> {
    [[40_000, 6], [6000, 40], SHAPE]
        .into_iter()
        .try_for_each(|shape| {
            cases! { contest, shape, |a, b|
                "$a.prod(1)" => a.product_axis(1),
                "($a / $b).prod(1)" => a.zip_map_reduce_axis(&b, reduce::Product, 1, |a, b| a / b),
            }
        })
}
