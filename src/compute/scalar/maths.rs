//! Elementary functions without branches or calls, so that loops over them vectorise.
//!
//! `FMA` says whether the processor has a fused multiply-add; without one it would be a slow call.
//! A comparison with NaN is false, and every clamp here is written so that NaN passes through.

/// The functions that `f32` and `f64` share. The module supplies the types and constants.
macro_rules! shared_functions {
    () => {
        const FRACTION_BITS: u32 = Real::MANTISSA_DIGITS - 1;
        const BIAS: Int = Real::MAX_EXP as Int - 1;
        /// Adding this rounds a small number to an integer, and leaves that in the low bits.
        const ROUNDER: Real = (3u64 << (FRACTION_BITS - 1)) as Real;

        #[inline(always)]
        fn mul_add<const FMA: bool>(a: Real, b: Real, c: Real) -> Real {
            if FMA { a.mul_add(b, c) } else { a * b + c }
        }

        /// Evaluates a polynomial, given from its constant term up.
        #[inline(always)]
        pub(super) fn polynomial<const FMA: bool, const N: usize>(
            x: Real,
            terms: &[Real; N],
        ) -> Real {
            let mut next = N - 1;
            let mut sum = terms[next];
            while next > 0 {
                next -= 1;
                sum = mul_add::<FMA>(sum, x, terms[next]);
            }
            sum
        }

        #[inline(always)]
        fn power_of_two(exponent: Int) -> Real {
            Real::from_bits((exponent.wrapping_add(BIAS) << FRACTION_BITS) as _)
        }

        /// e^r - 1, for |r| up to ln 2 / 2. Taking the terms in pairs halves the chain of steps
        /// that wait for each other, which is what limits these loops.
        #[inline(always)]
        fn exp_m1<const FMA: bool>(r: Real) -> Real {
            let mut next = (EXP_TERMS.len() - 1) & !1;
            let mut sum = EXP_TERMS[next];
            if next + 1 < EXP_TERMS.len() {
                sum = mul_add::<FMA>(r, EXP_TERMS[next + 1], sum);
            }
            while next > 0 {
                next -= 2;
                let pair = mul_add::<FMA>(r, EXP_TERMS[next + 1], EXP_TERMS[next]);
                sum = mul_add::<FMA>(r * r, sum, pair);
            }
            mul_add::<FMA>(r * r, sum, r)
        }

        /// Rounds `x * factor` to an integer k. Also gives bits that end in those of `k + offset`.
        #[inline(always)]
        fn round<const FMA: bool>(x: Real, factor: Real, offset: Int) -> (Real, Int) {
            let rounder = ROUNDER + offset as Real;
            let shifted = mul_add::<FMA>(x, factor, rounder);
            (shifted - rounder, shifted.to_bits() as Int)
        }

        /// Finds `(p, s)` with e^2x = (1 + p) s, where the power of two `s` is a normal number. Its
        /// error grows with |x|, so it suits functions that level off.
        #[inline(always)]
        fn split_exp_2x<const FMA: bool>(x: Real) -> (Real, Real) {
            let (k, bits) = round::<FMA>(x, 2.0 * consts::LOG2_E, BIAS);
            let r = mul_add::<FMA>(k, -consts::LN_2, x + x);
            (
                exp_m1::<FMA>(r),
                Real::from_bits((bits << FRACTION_BITS) as _),
            )
        }

        /// With x = r + k ln 2, e^x = e^r 2^k.
        #[inline(always)]
        pub fn exp<const FMA: bool>(x: Real) -> Real {
            // 2^k may be out of range when the result is not, so it is applied as two factors. This
            // offset makes the first exactly 0 at the lower clamp. So masked scores, which are
            // there all the time, never underflow, which is slow on many processors.
            const OFFSET: Int = BIAS + Real::MANTISSA_DIGITS as Int + 1;
            const TO_SECOND: Int = (2 * (2 * BIAS - OFFSET) + 1) << (FRACTION_BITS - 1);
            let x = if x < EXP_IS_ZERO { EXP_IS_ZERO } else { x };
            let x = if x > EXP_IS_INFINITE {
                EXP_IS_INFINITE
            } else {
                x
            };
            let (k, bits) = round::<FMA>(x, consts::LOG2_E, OFFSET);
            let r = mul_add::<FMA>(k, -LN_2_LOW, mul_add::<FMA>(k, -LN_2_HIGH, x));

            let halved = bits << (FRACTION_BITS - 1);
            let factor = |bits: Int| Real::from_bits((bits & -1 << FRACTION_BITS) as _);
            let (first, second) = (factor(halved), factor(halved.wrapping_add(TO_SECOND)));
            mul_add::<FMA>(exp_m1::<FMA>(r), first, first) * second
        }

        /// tanh |x| = (e^2|x| - 1) / (e^2|x| + 1).
        #[inline(always)]
        pub fn tanh<const FMA: bool>(x: Real) -> Real {
            let size = if x.abs() > TANH_IS_ONE {
                TANH_IS_ONE
            } else {
                x.abs()
            };
            let (p, s) = split_exp_2x::<FMA>(size);
            (mul_add::<FMA>(s, p, s - 1.0) / mul_add::<FMA>(s, p, s + 1.0)).copysign(x)
        }

        /// With x = (1 + f) 2^k and s = f / (2 + f), ln x = k ln 2 + 2 atanh s.
        #[inline(always)]
        pub fn ln<const FMA: bool>(x: Real) -> Real {
            const ROOT_HALF: Int = consts::FRAC_1_SQRT_2.to_bits() as Int;
            let subnormal = x < Real::MIN_POSITIVE;
            let normal = x * if subnormal { power_of_two(64) } else { 1.0 };
            let bits = normal.to_bits() as Int;
            let k = bits.wrapping_sub(ROOT_HALF) >> FRACTION_BITS;
            let f = Real::from_bits(bits.wrapping_sub(k << FRACTION_BITS) as _) - 1.0;
            let k = k as i32 as Real - if subnormal { 64.0 } else { 0.0 };

            let s = f / (2.0 + f);
            let half_square = 0.5 * f * f;
            let series = mul_add::<FMA>(s * s, polynomial::<FMA, _>(s * s, &LN_TERMS), half_square);
            let small = mul_add::<FMA>(s, series, k * LN_2_LOW) - half_square;
            let result = mul_add::<FMA>(k, LN_2_HIGH, small + f);

            let result = if x < Real::INFINITY { result } else { x };
            let result = if x == 0.0 { Real::NEG_INFINITY } else { result };
            if x < 0.0 { Real::NAN } else { result }
        }
    };
}

pub mod single {
    use super::double;
    use std::f32::consts;

    type Real = f32;
    type Int = i32;

    /// The leading bits of ln 2, few enough that multiplying by an exponent is exact.
    const LN_2_HIGH: f32 = 2839.0 / 4096.0;
    const LN_2_LOW: f32 = 3.194_618_3e-5;
    const EXP_IS_ZERO: f32 = -105.0;
    const EXP_IS_INFINITE: f32 = 89.0;
    const TANH_IS_ONE: f32 = 10.0;
    /// Minimax for (e^r - 1 - r) / r² on ±ln 2 / 2.
    const EXP_TERMS: [f32; 5] = [0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518];
    const LN_TERMS: [f32; 4] = [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0];

    shared_functions!();

    #[inline(always)]
    pub fn erf<const FMA: bool>(x: f32) -> f32 {
        /// Minimax for erf(x) / x - 1 in x², on 0 to 1.
        const NEAR: [f32; 7] = [
            0.12837917,
            -0.37612626,
            0.112836,
            -0.026854444,
            0.0051895357,
            -0.0008020842,
            7.889123e-5,
        ];
        /// Minimax for ln erfc(x) in x - 1, on 1 to 4.
        const FAR: [f32; 7] = [
            -1.8496056,
            -2.6389668,
            -0.8431183,
            -0.041500688,
            0.009890893,
            -0.0018261635,
            0.00018557407,
        ];
        let size = if x.abs() > 4.0 { 4.0 } else { x.abs() };
        let near = mul_add::<FMA>(size, polynomial::<FMA, _>(size * size, &NEAR), size);
        let (p, s) = split_exp_2x::<FMA>(0.5 * polynomial::<FMA, _>(size - 1.0, &FAR));
        let far = mul_add::<FMA>(-s, 1.0 + p, 1.0);
        (if size < 1.0 { near } else { far }).copysign(x)
    }

    /// The angle `x` in turns, less whole turns. Accurate for every `f32`, however large.
    #[inline(always)]
    fn turns(x: f32) -> f64 {
        /// 1 / 2π in pieces of 29 bits, whose products with an `f32` are exact.
        const PIECES: [f64; 5] = [
            0.15915494272485375,
            3.6704158115630214e-10,
            5.690025167992954e-19,
            1.4703036846932608e-27,
            2.5867171752090537e-36,
        ];
        const REST: f64 = 9.458140970740169e-46;
        let x = f64::from(x);
        let mut sum = 0.0;
        for piece in PIECES {
            sum += x * piece - (x * piece).round_ties_even();
        }
        x.mul_add(REST, sum - sum.round_ties_even())
    }

    /// The sine of at most a quarter turn, by its Taylor series.
    #[inline(always)]
    fn sin_of_turns(turns: f64) -> f32 {
        const TERMS: [f64; 7] = [
            1.0,
            -1.0 / 6.0,
            1.0 / 120.0,
            -1.0 / 5040.0,
            1.0 / 362880.0,
            -1.0 / 39916800.0,
            1.0 / 6227020800.0,
        ];
        let x = turns * std::f64::consts::TAU;
        (x * double::polynomial::<true, _>(x * x, &TERMS)) as f32
    }

    // Processors without FMA have no rounding instruction either, so `turns` would be six calls.
    #[inline(always)]
    pub fn sin<const FMA: bool>(x: f32) -> f32 {
        if !FMA {
            return x.sin();
        }
        let turns = turns(x);
        let mirrored = 0.5f64.copysign(turns) - turns;
        let result = sin_of_turns(if turns.abs() > 0.25 { mirrored } else { turns });
        if x == 0.0 { x } else { result }
    }

    #[inline(always)]
    pub fn cos<const FMA: bool>(x: f32) -> f32 {
        if FMA {
            sin_of_turns(0.25 - turns(x).abs())
        } else {
            x.cos()
        }
    }

    #[inline(always)]
    pub fn pow<const FMA: bool>(x: f32, y: f32) -> f32 {
        if !FMA {
            return x.powf(y);
        }
        let size = double::exp::<FMA>(f64::from(y) * double::ln::<FMA>(f64::from(x.abs()))) as f32;
        let size = if (y == 0.0) | (x.abs() == 1.0) & ((x > 0.0) | !y.is_nan()) {
            1.0
        } else {
            size
        };
        let whole = y.floor() == y;
        let odd = whole & ((y * 0.5).floor() != y * 0.5);
        let signed = if odd { size.copysign(x) } else { size };
        if (x < 0.0) & x.is_finite() & !whole {
            f32::NAN
        } else {
            signed
        }
    }
}

pub mod double {
    use std::f64::consts;

    type Real = f64;
    type Int = i64;

    /// The leading bits of ln 2, few enough that multiplying by an exponent is exact.
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const EXP_IS_ZERO: f64 = -746.5;
    const EXP_IS_INFINITE: f64 = 710.0;
    const TANH_IS_ONE: f64 = 20.0;
    /// 1/2!, 1/3!, …: the Taylor series of (e^r - 1 - r) / r².
    const EXP_TERMS: [f64; 12] = {
        let mut terms = [0.5; 12];
        let mut n = 1;
        while n < terms.len() {
            terms[n] = terms[n - 1] / (n + 2) as f64;
            n += 1;
        }
        terms
    };
    /// 2/3, 2/5, …: the Taylor series of (2 atanh s - 2s) / s³, in s².
    const LN_TERMS: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut n = 0;
        while n < terms.len() {
            terms[n] = 2.0 / (2 * n + 3) as f64;
            n += 1;
        }
        terms
    };

    shared_functions!();

    // With no wider type to work in, these four are left to the maths library.

    #[inline(always)]
    pub fn sin<const FMA: bool>(x: f64) -> f64 {
        x.sin()
    }

    #[inline(always)]
    pub fn cos<const FMA: bool>(x: f64) -> f64 {
        x.cos()
    }

    #[inline(always)]
    pub fn erf<const FMA: bool>(x: f64) -> f64 {
        // `std` links the C library that has this, but has not stabilised its own binding.
        unsafe extern "C" {
            safe fn erf(x: f64) -> f64;
        }
        erf(x)
    }

    #[inline(always)]
    pub fn pow<const FMA: bool>(x: f64, y: f64) -> f64 {
        x.powf(y)
    }
}
