//! What NVRTC makes of C expressions, against the same in Rust.

use std::fmt::Debug;

use cudarc::driver::DeviceRepr;
use half::{bf16, f16};

use crate::support::{Gpu, noise};

const PRELUDE: &str = r#"
typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
#define CVT(op, x) [=] { unsigned short h; asm(op " %0, %1;" : "=h"(h) : "f"(x)); return h; }()
#define WIDEN(x) [=] { float f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(x)); return f; }()
#define ASM(text) [=] { u32 r; asm(text : "=r"(r) : "r"((u32)a), "r"((u32)b)); return r; }()
"#;

type Case<T> = (&'static str, fn(T, T) -> T);

/// Evaluates each expression in `a` and `b` on every pair of `values`.
fn check<T: DeviceRepr + Copy + Default + Debug>(
    c_type: &str,
    values: &[T],
    cases: &[Case<T>],
    agree: impl Fn(T, T) -> bool,
) {
    let gpu = Gpu::take();
    let kernels = cases.iter().enumerate().map(|(index, (expression, _))| {
        format!(
            "extern \"C\" __global__ void k{index}({c_type} *out, const {c_type} *in) {{
                {c_type} a = in[blockIdx.x], b = in[threadIdx.x];
                out[blockIdx.x * blockDim.x + threadIdx.x] = {expression};
            }}\n"
        )
    });
    let Some(module) = gpu.compile(&(PRELUDE.to_owned() + &kernels.collect::<String>())) else {
        return;
    };
    let count = values.len();
    for (index, (expression, reference)) in cases.iter().enumerate() {
        let results = gpu
            .run(
                &module,
                &format!("k{index}"),
                [count; 2],
                values,
                count * count,
            )
            .unwrap();
        for (at, result) in results.into_iter().enumerate() {
            let (a, b) = (values[at / count], values[at % count]);
            let expected = reference(a, b);
            assert!(
                agree(result, expected),
                "{c_type} {expression} of {a:?}, {b:?}: {result:?}, not {expected:?}"
            );
        }
    }
}

fn words() -> impl Iterator<Item = u64> {
    let edges = [7, 15, 31, 63]
        .into_iter()
        .flat_map(|bit| [1 << bit, (1 << bit) - 1]);
    [0, 1, 2, 32, u64::MAX]
        .into_iter()
        .chain(edges)
        .chain(noise().take(30))
}

macro_rules! integer_tests {
    ($($test:ident: $type:ty, $c_type:literal;)*) => {$(
        #[test]
        fn $test() {
            let cases: &[Case<$type>] = &[
                ("(u64)a * b + a - b", |a, b| a.wrapping_mul(b).wrapping_add(a).wrapping_sub(b)),
                ("b > 0 ? a / b : 0", |a, b| if b > 0 { a / b } else { 0 }),
                ("b > 0 ? a % b : 0", |a, b| if b > 0 { a % b } else { 0 }),
                ("a / 7 + b % 10", |a, b| a / 7 + b % 10),
                ("a < b ? a : b", |a, b| a.min(b)),
                ("(a >> (b & 7)) ^ ((u64)a << (b & 7))", |a, b| (a >> (b & 7)) ^ (a << (b & 7))),
                ("(~a & b) | ((a >> 3) & 15)", |a, b| (!a & b) | ((a >> 3) & 15)),
                ("(a <= b) + 2 * ((signed char)a < (short)b)", |a, b| (a <= b) as $type + 2 * (i16::from(a as i8) < b as i16) as $type),
                ("__float_as_uint((float)a)", |a, _| (a as f32).to_bits() as $type),
                ("__double_as_longlong((double)a)", |a, _| (a as f64).to_bits() as $type),
            ];
            check($c_type, &words().map(|word| word as $type).collect::<Vec<_>>(), cases, |a, b| a == b);
        }
    )*};
}

integer_tests! {
    i8_matches_rust: i8, "signed char";
    u8_matches_rust: u8, "unsigned char";
    i16_matches_rust: i16, "short";
    u16_matches_rust: u16, "unsigned short";
    i32_matches_rust: i32, "int";
    u32_matches_rust: u32, "u32";
    i64_matches_rust: i64, "i64";
    u64_matches_rust: u64, "u64";
}

#[test]
fn bit_operations_match_rust() {
    let cases: &[Case<u64>] = &[
        ("__umul64hi(a, b)", |a, b| {
            ((u128::from(a) * u128::from(b)) >> 64) as u64
        }),
        ("__mul64hi(a, b)", |a, b| {
            ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64
        }),
        ("(i64)(int)a * (int)b", |a, b| {
            (i64::from(a as i32) * i64::from(b as i32)) as u64
        }),
        ("__popcll(a) + 100 * __clz(b)", |a, b| {
            (a.count_ones() + 100 * (b as u32).leading_zeros()).into()
        }),
        ("__ffsll(a)", |a, _| {
            if a == 0 {
                0
            } else {
                (a.trailing_zeros() + 1).into()
            }
        }),
        ("__brev(a)", |a, _| (a as u32).reverse_bits().into()),
        ("__byte_perm(a, b, 0x0123)", |a, _| {
            (a as u32).swap_bytes().into()
        }),
        ("__funnelshift_l(a, a, b)", |a, b| {
            (a as u32).rotate_left(b as u32).into()
        }),
        ("__funnelshift_r(a, a, b)", |a, b| {
            (a as u32).rotate_right(b as u32).into()
        }),
        (r#"ASM("bfe.s32 %0, %1, 4, 8;")"#, |a, _| {
            ((a >> 4) as i8 as u32).into()
        }),
        (r#"ASM("bfi.b32 %0, %1, %2, 8, 4;")"#, |a, b| {
            (b & 0xFFFF_F0FF) | (a & 15) << 8
        }),
        (r#"ASM("lop3.b32 %0, %1, %2, 255, 0xCA;")"#, |a, b| {
            (a & b & 0xFFFF_FFFF) | (!a & 255)
        }),
    ];
    check("u64", &words().collect::<Vec<_>>(), cases, |a, b| a == b);
}

fn reals() -> impl Iterator<Item = f64> {
    let edges = [
        0.0,
        0.5,
        1.0,
        2.5,
        3.0,
        65519.0,
        65520.0,
        3e-8,
        1e-40,
        1e-310,
        1e9,
        1e30,
        1e300,
        f64::INFINITY,
    ];
    let spread = noise()
        .take(50)
        .map(|word| (word as i64 as f64 / 2f64.powi(63)) * 2f64.powi((word % 16) as i32 - 8));
    edges
        .into_iter()
        .flat_map(|edge| [edge, -edge])
        .chain([f64::NAN])
        .chain(spread)
}

macro_rules! float_tests {
    ($($exact:ident, $library:ident: $type:ident, $c_type:literal;)*) => {$(
        #[test]
        fn $exact() {
            let cases: &[Case<$type>] = &[
                ("a + b", |a, b| a + b),
                ("a / b", |a, b| a / b),
                ("fma(a, b, -a)", |a, b| a.mul_add(b, -a)),
                ("sqrt(a)", |a, _| a.sqrt()),
                ("fmod(a, b)", |a, b| a % b),
                ("fmin(fabs(a), fabs(b))", |a, b| a.abs().min(b.abs())),
                ("copysign(a, b)", |a, b| a.copysign(b)),
                ("floor(a) + ceil(b)", |a, b| a.floor() + b.ceil()),
                ("rint(a) + round(b)", |a, b| a.round_ties_even() + b.round()),
                ("(a < b) + 2 * (a != b) + 4 * !(a >= b)", |a, b| [a < b, a != b, a.partial_cmp(&b).is_none_or(|order| order.is_lt())].iter().rev().fold(0.0, |sum, &bit| 2.0 * sum + $type::from(bit))),
                ("isnan(a) ? 0 : (i64)a", |a, _| a as i64 as $type),
                ("isnan(a) ? 0 : (u32)a", |a, _| a as u32 as $type),
                ("(float)a", |a, _| (f64::from(a) as f32).into()),
            ];
            let values: Vec<_> = reals().map(|real| real as $type).collect();
            check($c_type, &values, cases, |a, b| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()));
        }

        #[test]
        fn $library() {
            let cases: &[Case<$type>] = &[
                ("exp(a)", |a, _| a.exp()),
                ("log(a)", |a, _| a.ln()),
                ("sin(a)", |a, _| a.sin()),
                ("cos(a)", |a, _| a.cos()),
                ("tanh(a)", |a, _| a.tanh()),
                ("erf(a)", |a, _| libm::erf(a.into()) as $type),
                ("pow(a, b)", |a, b| a.powf(b)),
                ("rsqrt(a)", |a, _| a.sqrt().recip()),
            ];
            let values: Vec<_> = reals().map(|real| real as $type).collect();
            check($c_type, &values, cases, |a, b| a.to_bits().abs_diff(b.to_bits()) <= 4 || (a.is_nan() && b.is_nan()));
        }
    )*};
}

float_tests! {
    f32_arithmetic_is_exact, the_f32_library_is_within_4_ulp: f32, "float";
    f64_arithmetic_is_exact, the_f64_library_is_within_4_ulp: f64, "double";
}

#[test]
fn narrowing_and_directed_rounding_are_exact() {
    fn down(exact: f64) -> f32 {
        let nearest = exact as f32;
        if f64::from(nearest) > exact {
            nearest.next_down()
        } else {
            nearest
        }
    }
    let cases: &[Case<f32>] = &[
        ("__fmul_rd(a, b)", |a, b| down(f64::from(a) * f64::from(b))),
        ("__fmul_ru(a, b)", |a, b| {
            -down(-f64::from(a) * f64::from(b))
        }),
        ("__fdiv_rz(a, b)", |a, b| {
            down((f64::from(a) / f64::from(b)).abs()).copysign(a / b)
        }),
        ("__fadd_rd(a, -1e-45f)", |a, _| {
            if a.is_finite() { a.next_down() } else { a }
        }),
        ("__dadd_ru(a, 1e-300) > a", |a, _| a.is_finite().into()),
        ("__saturatef(a)", |a, _| {
            if a.is_nan() { 0.0 } else { a.clamp(0.0, 1.0) }
        }),
        (r#"WIDEN(CVT("cvt.rn.f16.f32", a))"#, |a, _| {
            f16::from_f32(a).to_f32()
        }),
        (
            r#"__uint_as_float(CVT("cvt.rn.bf16.f32", a) << 16)"#,
            |a, _| bf16::from_f32(a).to_f32(),
        ),
    ];
    let values: Vec<_> = reals().map(|real| real as f32).collect();
    check("float", &values, cases, |a, b| {
        a == b || (a.is_nan() && b.is_nan())
    });
}
