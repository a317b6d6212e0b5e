//! Any descriptor is accepted exactly when 128-bit arithmetic says that it is valid, and is
//! deleted once either way.

#![no_main]

use std::cell::Cell;
use std::ptr;

use arbitrary::Arbitrary;
use devbuf::DTypeCode;
use devbuf::dlpack::ffi::{DLManagedTensorVersioned, DLTensor};
use devbuf::dlpack::{Flags, Version};
use devbuf::prelude::*;

/// Mostly small, so that many inputs are valid.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Number {
    Small(i8),
    Power(u8, i8),
    Any(i64),
}

impl Number {
    fn get(self) -> i64 {
        match self {
            Self::Small(value) => i64::from(value % 5),
            Self::Power(bit, nudge) => (1i64 << (bit % 64)).wrapping_add(i64::from(nudge % 2)),
            Self::Any(value) => value,
        }
    }
}

#[derive(Arbitrary, Debug)]
struct Input {
    axes: Vec<(Number, Number)>,
    has_strides: bool,
    data: Number,
    byte_offset: Number,
    device: (u8, i8),
    dtype: Option<(u8, u8, u16)>,
    flags: u8,
}

/// The bytes in use, relative to the first element, if the descriptor is valid.
fn reference(tensor: &DLTensor, shape: &[i64], strides: &[i64]) -> Option<(i128, i128)> {
    const LIMIT: i128 = isize::MAX as i128;
    let size = (i128::from(tensor.dtype.bits()) * i128::from(tensor.dtype.lanes()) + 7) / 8;
    if shape.len() > 64
        || size == 0
        || tensor.device.ordinal() < 0
        || shape.iter().any(|&len| len < 0)
    {
        return None;
    }
    let (code, bits) = (tensor.dtype.code().0, tensor.dtype.bits());
    if matches!(code, 15 | 16) && bits != 6 || code == 17 && bits != 4 {
        return None;
    }
    let fits = |bytes: i128| (bytes <= LIMIT).then_some(bytes);
    let bytes = shape
        .iter()
        .try_fold(size, |bytes, &len| fits(bytes * i128::from(len.max(1))))?;
    if shape.contains(&0) {
        return Some((0, 0));
    }
    let (mut low, mut high) = (
        0,
        if tensor.strides.is_null() {
            bytes
        } else {
            size
        },
    );
    for (&len, &stride) in shape
        .iter()
        .zip(strides)
        .filter(|_| !tensor.strides.is_null())
    {
        let reach = i128::from(len - 1) * size * i128::from(stride);
        *(if reach < 0 { &mut low } else { &mut high }) += reach;
        fits(high - low)?;
    }
    let offset = fits(i128::from(tensor.byte_offset))?;
    let (first, range) = match tensor.device.device_type().0 {
        4 | 7 | 8 | 15 => (offset, 0..=LIMIT),
        _ => (tensor.data.addr() as i128 + offset, 1..=usize::MAX as i128),
    };
    (!tensor.data.is_null() && range.contains(&(first + low)) && range.contains(&(first + high)))
        .then_some((low, high))
}

thread_local!(static DELETIONS: Cell<usize> = const { Cell::new(0) });

extern "C" fn count(_: *mut DLManagedTensorVersioned) {
    DELETIONS.set(DELETIONS.get() + 1);
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (mut shape, mut strides): (Vec<_>, Vec<_>) = input
        .axes
        .iter()
        .map(|(len, stride)| (len.get(), stride.get()))
        .unzip();
    let dl_tensor = DLTensor {
        data: ptr::without_provenance_mut(input.data.get() as usize),
        device: DeviceId::new(
            DeviceType(i32::from(input.device.0 % 24)),
            i32::from(input.device.1 % 2),
        ),
        ndim: shape.len() as i32,
        dtype: input.dtype.map_or(f32::DTYPE, |(code, bits, lanes)| {
            DType::new(DTypeCode(code), bits, lanes)
        }),
        shape: shape.as_mut_ptr(),
        strides: if input.has_strides {
            strides.as_mut_ptr()
        } else {
            ptr::null_mut()
        },
        byte_offset: input.byte_offset.get() as u64,
    };
    let mut raw = DLManagedTensorVersioned {
        version: Version::CURRENT,
        manager_ctx: ptr::null_mut(),
        deleter: Some(count),
        flags: Flags(input.flags.into()),
        dl_tensor,
    };
    DELETIONS.set(0);
    let expected = reference(&dl_tensor, &shape, &strides);
    // SAFETY: the struct and its arrays are real. The data is not, and nothing below reads it.
    let outcome = unsafe { ManagedTensor::from_raw(&raw mut raw) };
    assert_eq!(outcome.is_ok(), expected.is_some(), "{outcome:?}");

    if let (Ok(tensor), Some((low, high))) = (outcome, expected) {
        match SharedBuffer::<f32, _>::from_dlpack(&Cpu::new(), tensor) {
            Ok(buffer) => {
                let layout = buffer.region().layout();
                assert_eq!(
                    (layout.offset() as i128, layout.span().end as i128),
                    (-low, high - low)
                );
                let again = buffer.transpose().to_dlpack().unwrap();
                assert!(
                    buffer.is_empty()
                        || again.data()
                            == dl_tensor
                                .data
                                .wrapping_byte_add(dl_tensor.byte_offset as usize)
                );
            }
            Err(rejected) => {
                let any = AnyBuffer::from_dlpack(rejected.into_inner()).unwrap();
                assert_eq!(any.to_dlpack().unwrap().dtype(), dl_tensor.dtype);
            }
        }
    }
    assert_eq!(DELETIONS.get(), 1);
});
