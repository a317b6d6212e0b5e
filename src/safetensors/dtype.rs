//! The element types that both devbuf and the format have.

use half::{bf16, f16};
use num_complex::Complex;
use safetensors::Dtype;

use crate::element::{Bool, DType, DTypeCode, Element};

const fn float8(code: DTypeCode) -> DType {
    DType::new(code, 8, 1)
}

const PAIRS: [(DType, Dtype); 19] = [
    (Bool::DTYPE, Dtype::BOOL),
    (i8::DTYPE, Dtype::I8),
    (i16::DTYPE, Dtype::I16),
    (i32::DTYPE, Dtype::I32),
    (i64::DTYPE, Dtype::I64),
    (u8::DTYPE, Dtype::U8),
    (u16::DTYPE, Dtype::U16),
    (u32::DTYPE, Dtype::U32),
    (u64::DTYPE, Dtype::U64),
    (f16::DTYPE, Dtype::F16),
    (bf16::DTYPE, Dtype::BF16),
    (f32::DTYPE, Dtype::F32),
    (f64::DTYPE, Dtype::F64),
    (Complex::<f32>::DTYPE, Dtype::C64),
    (float8(DTypeCode::FLOAT8_E4M3FN), Dtype::F8_E4M3),
    (float8(DTypeCode::FLOAT8_E4M3FNUZ), Dtype::F8_E4M3FNUZ),
    (float8(DTypeCode::FLOAT8_E5M2), Dtype::F8_E5M2),
    (float8(DTypeCode::FLOAT8_E5M2FNUZ), Dtype::F8_E5M2FNUZ),
    (float8(DTypeCode::FLOAT8_E8M0FNU), Dtype::F8_E8M0),
];

pub(super) fn ours(stored: Dtype) -> Option<DType> {
    PAIRS
        .iter()
        .find(|pair| pair.1 == stored)
        .map(|pair| pair.0)
}

pub(super) fn stored(ours: DType) -> Option<Dtype> {
    PAIRS.iter().find(|pair| pair.0 == ours).map(|pair| pair.1)
}
