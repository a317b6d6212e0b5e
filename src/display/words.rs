//! Elements as words of one width.

use half::{bf16, f16};

use super::floats::Style;
use crate::compute::Float;
use crate::element::{DType, DTypeCode};

/// `dtype` has one lane, unless that is no whole number of bytes. A value that `is_alone` has no array around it.
pub(super) fn of(
    bytes: &[u8],
    dtype: DType,
    precision: Option<usize>,
    is_alone: bool,
) -> Vec<String> {
    use DTypeCode as Code;
    let elements = bytes.chunks(dtype.total_bits() / 8);
    let is_complex = matches!(dtype.code(), Code::COMPLEX | Code::BCOMPLEX);
    let floats = match (dtype.code(), dtype.bits()) {
        (Code::FLOAT, 16) | (Code::COMPLEX, 32) => floats::<f16>,
        (Code::BFLOAT, 16) | (Code::BCOMPLEX, 32) => floats::<bf16>,
        (Code::FLOAT, 32) | (Code::COMPLEX, 64) => floats::<f32>,
        (Code::FLOAT, 64) | (Code::COMPLEX, 128) => floats::<f64>,
        (Code::BOOL, 8) => {
            let words = [if is_alone { "True" } else { " True" }, "False"];
            return elements
                .map(|byte| words[usize::from(byte[0] == 0)].into())
                .collect();
        }
        (code @ (Code::INT | Code::UINT), 8 | 16 | 32 | 64) => {
            return aligned(
                elements
                    .map(|bytes| integer(bytes, code == Code::INT).to_string())
                    .collect(),
            );
        }
        // Bytes are all that is known of any other type.
        _ => {
            let digits = |bytes: &[u8]| {
                String::from_iter(bytes.iter().rev().map(|byte| format!("{byte:02x}")))
            };
            return elements
                .map(|bytes| format!("0x{}", digits(bytes)))
                .collect();
        }
    };
    floats(bytes, is_complex, precision, is_alone)
}

fn integer(bytes: &[u8], is_signed: bool) -> i128 {
    use bytemuck::pod_read_unaligned as read;
    let bits: u64 = match bytes.len() {
        1 => bytes[0].into(),
        2 => read::<u16>(bytes).into(),
        4 => read::<u32>(bytes).into(),
        _ => read(bytes),
    };
    let unused = 64 - 8 * bytes.len();
    if is_signed {
        ((bits << unused) as i64 >> unused).into()
    } else {
        bits.into()
    }
}

fn aligned(words: Vec<String>) -> Vec<String> {
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

fn floats<T: Float>(
    bytes: &[u8],
    is_complex: bool,
    precision: Option<usize>,
    is_alone: bool,
) -> Vec<String> {
    let values = bytes
        .chunks(size_of::<T>())
        .map(bytemuck::pod_read_unaligned::<T>);
    let style = Style {
        precision,
        is_alone,
        is_part: is_complex,
        shows_plus: false,
    };
    if !is_complex {
        return style.words(&Vec::from_iter(values));
    }
    let part = |first| Vec::from_iter(values.clone().skip(first).step_by(2));
    let imaginary = Style {
        shows_plus: true,
        ..style
    }
    .words(&part(1));
    let joined = |(real, imaginary): (&String, &String)| {
        let (digits, width) = (imaginary.trim_end(), imaginary.len() + 1);
        match is_alone {
            true => format!("({real}{digits}j)"),
            false => format!("{real}{:width$}", format!("{digits}j")),
        }
    };
    style
        .words(&part(0))
        .iter()
        .zip(&imaginary)
        .map(joined)
        .collect()
}
