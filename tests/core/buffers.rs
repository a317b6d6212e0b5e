//! Ownership, element types and messages, all from safe code.

#![forbid(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use devbuf::DTypeCode;
use devbuf::bytemuck::{Pod, Zeroable};
use devbuf::num_complex::Complex;
use devbuf::prelude::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::{CPU, counting, message};

assert_impl_all!(Buffer<f32, Cpu>: Send, Sync);
assert_impl_all!(SharedBuffer<f32, Cpu>: Send, Sync, Clone);
assert_impl_all!(ViewMut<'static, f32, Cpu>: Send, Sync);
assert_impl_all!(ManagedTensor: Send, Sync);
assert_impl_all!(AnyBuffer: Send, Sync);
assert_impl_all!(devbuf::Rejected<Buffer<f32, Cpu>>: std::error::Error, Send, Sync);
assert_not_impl_any!(Buffer<f32, Cpu>: Clone);
assert_not_impl_any!(ViewMut<'static, f32, Cpu>: Clone);
assert_not_impl_any!(devbuf::BufferRef<f32, Cpu>: Sized);

#[test]
fn a_vec_is_taken_over_without_a_copy() -> Result<()> {
    let values = vec![1u16, 2, 3];
    let address = values.as_ptr();
    let shared = Buffer::from_vec(&CPU, values)?.into_shared();
    assert_eq!(shared.try_into_buffer()?.host_mut()?.as_ptr(), address);
    assert!(Buffer::from_vec(&CPU, Vec::<f64>::new())?.is_empty());
    Ok(())
}

#[test]
fn blocks_are_aligned_at_every_size() -> Result<()> {
    for (len, boundary) in [
        (1, 64),
        (63, 64),
        (4096, 4096),
        (300_000, 4096),
        (3 << 20, 4096),
    ] {
        assert_eq!(
            Buffer::<u8, _>::zeros(&CPU, &[len])?
                .host()?
                .as_ptr()
                .addr()
                % boundary,
            0
        );
    }
    Ok(())
}

#[test]
fn a_shared_buffer_turns_writable_only_when_nothing_else_can_see_it() -> Result<()> {
    let shared = counting(&[1, 2]).into_shared();
    let (clone, export) = (shared.clone(), shared.to_dlpack()?);
    let shared = shared.try_into_buffer().unwrap_err().into_inner();
    drop(clone);
    let reimported = SharedBuffer::<i32, _>::from_dlpack(&CPU, export)?;
    let (shared, error) = shared.try_into_buffer().unwrap_err().into_parts();
    assert!(error.to_string().contains("still shares"));
    assert!(message(reimported.try_into_buffer()).contains("read-only"));
    let repeated = shared.broadcast(&[2, 2])?;
    drop(shared);
    let (repeated, error) = repeated.try_into_buffer().unwrap_err().into_parts();
    assert!(error.to_string().contains("overlap"));
    let row = repeated.index_axis(0, 1)?;
    drop(repeated);
    assert_eq!(*row.try_into_buffer()?.host_mut()?, [0, 1]);
    Ok(())
}

#[test]
fn a_read_only_export_cannot_come_back_writable() -> Result<()> {
    let shared = counting(&[2]).into_shared();
    assert!(Buffer::<i32, _>::from_dlpack(&CPU, shared.to_dlpack()?).is_err());
    let any = AnyBuffer::from_dlpack(shared.to_dlpack()?)?;
    assert!(any.into_dlpack()?.is_read_only());
    Ok(())
}

#[test]
fn a_panic_while_a_guard_is_held_leaves_the_buffer_usable() -> Result<()> {
    let mut buffer = counting(&[2]);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut guard = buffer.host_mut().unwrap();
        guard[0] = 5;
        panic!("expected by this test");
    }));
    assert!(outcome.is_err());
    assert_eq!(buffer.to_vec()?, [5, 1]);
    Ok(())
}

#[test]
fn an_enormous_broadcast_is_an_error_to_read() -> Result<()> {
    let one = counting(&[1]);
    let enormous = one.view().broadcast(&[isize::MAX as usize / 4096])?;
    assert!(matches!(enormous.to_vec(), Err(Error::OutOfMemory { .. })));
    assert!(matches!(
        enormous.to_contiguous(),
        Err(Error::OutOfMemory { .. })
    ));
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[bytemuck(crate = "devbuf::bytemuck")]
#[repr(C, align(64))]
struct Wide([f32; 16]);

impl Element for Wide {
    const DTYPE: DType = <[f32; 16]>::DTYPE;
}

#[test]
fn an_over_aligned_element_is_never_misaligned() -> Result<()> {
    let wide = Buffer::full(&CPU, &[3], Wide([2.0; 16]))?;
    assert_eq!(wide.host()?[2], Wide([2.0; 16]));
    let lanes = wide
        .into_reinterpreted::<f32>()?
        .into_shared()
        .slice(0, 1..17)?
        .reinterpret::<[f32; 16]>()?;
    assert!(message(lanes.reinterpret::<Wide>()).contains("not aligned"));
    assert!(
        message(SharedBuffer::<Wide, _>::from_dlpack(
            &CPU,
            lanes.to_dlpack()?
        ))
        .contains("not aligned")
    );
    assert!(message(AnyBuffer::from(lanes).downcast::<Wide, Cpu>()).contains("not aligned"));
    Ok(())
}

#[test]
fn dtypes_have_dlpacks_codes_and_names_that_parse_back() -> Result<()> {
    for (dtype, triple, name) in [
        (i8::DTYPE, (0, 8, 1), "i8"),
        (u64::DTYPE, (1, 64, 1), "u64"),
        (f16::DTYPE, (2, 16, 1), "f16"),
        (bf16::DTYPE, (4, 16, 1), "bf16"),
        (Complex::<f64>::DTYPE, (5, 128, 1), "complex128"),
        (Complex::<bf16>::DTYPE, (18, 32, 1), "bcomplex32"),
        (Bool::DTYPE, (6, 8, 1), "bool"),
        (<[[f32; 2]; 3]>::DTYPE, (2, 32, 6), "f32x6"),
        (
            DType::new(DTypeCode::FLOAT8_E4M3FNUZ, 8, 1),
            (11, 8, 1),
            "float8_e4m3fnuz",
        ),
        (
            DType::new(DTypeCode::FLOAT4_E2M1FN, 4, 2),
            (17, 4, 2),
            "float4_e2m1fnx2",
        ),
    ] {
        assert_eq!((dtype.code().0, dtype.bits(), dtype.lanes()), triple);
        assert_eq!((dtype.to_string().as_str(), name.parse()?), (name, dtype));
    }
    assert!(
        ["", "f", "f0", "f32x0", "f999", "float"]
            .iter()
            .all(|text| text.parse::<DType>().is_err())
    );
    Ok(())
}

#[test]
fn debug_describes_without_showing_values() -> Result<()> {
    assert_eq!(
        format!("{:?}", Scalar::new(&CPU, 77u8)?),
        "Scalar<u8, Cpu> { shape: [], strides: [], device: cpu }"
    );
    assert!(message(Scalar::from_buffer(counting(&[2]))).contains("exactly one"));
    Ok(())
}
