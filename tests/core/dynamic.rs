//! Buffers and devices chosen at run time.

use devbuf::DTypeCode;
use devbuf::dlpack::{Flags, Stream, Version};
use devbuf::dynamic::{Devices, Elements, Floats, Visitor};
use devbuf::prelude::*;

use crate::faults::Frugal;
use crate::producer::Producer;
use crate::{CPU, counting, message};

#[test]
fn devices_parse_in_any_case_and_print_in_one() -> Result<()> {
    for (text, printed) in [
        ("CPU", "cpu"),
        ("cpu:0", "cpu"),
        ("Cuda:1", "cuda:1"),
        ("OpenCL", "opencl:0"),
    ] {
        assert_eq!(text.parse::<DeviceId>()?.to_string(), printed);
    }
    for text in [
        "",
        "gpu",
        "cuda:",
        "cuda:-1",
        "cuda:+1",
        "cuda:1:2",
        " cpu",
        "cuda:99999999999",
    ] {
        assert!(
            message(text.parse::<DeviceId>()).contains("cannot parse a device"),
            "{text}"
        );
    }
    Ok(())
}

#[test]
fn a_device_that_is_lacking_says_why() {
    assert!(message("rocm:0".parse::<AnyDevice>()).contains("no backend"));
    assert!(message("cpu:1".parse::<AnyDevice>()).contains("ordinal"));
    for (text, is_built) in [
        ("cuda:999", cfg!(feature = "cuda")),
        ("opencl:999", cfg!(feature = "opencl")),
    ] {
        assert_eq!(
            message(text.parse::<AnyDevice>()).contains("feature"),
            !is_built
        );
    }
}

#[test]
fn sharing_keeps_the_address_and_a_deep_copy_does_not() -> Result<()> {
    let any = AnyBuffer::from(counting(&[2, 3]).into_permuted(&[1, 0])?);
    assert_eq!(
        (any.shape(), any.dtype(), any.device()),
        (&[3, 2][..], i32::DTYPE, DeviceId::CPU)
    );
    let address = any.to_dlpack()?.data();
    assert_eq!(any.share().to_dlpack()?.data(), address);
    assert_ne!(any.deep_copy()?.to_dlpack()?.data(), address);
    assert_eq!(
        any.deep_copy()?.downcast::<i32, Cpu>()?.to_vec()?,
        [0, 3, 1, 4, 2, 5]
    );
    assert!(any.share().into_dlpack()?.is_read_only());
    assert_eq!(any.into_dlpack()?.flags(), Flags::IS_COPIED);
    Ok(())
}

#[test]
fn a_failed_downcast_names_both_sides_and_hands_the_buffer_back() -> Result<()> {
    let (any, error) = AnyBuffer::from(counting(&[2]))
        .downcast::<f32, Cpu>()
        .unwrap_err()
        .into_parts();
    assert!(
        error
            .to_string()
            .contains("holds i32 on cpu (Cpu), expected f32 on Cpu"),
        "{error}"
    );
    let any = any.downcast::<i32, Frugal>().unwrap_err().into_inner();
    assert_eq!(
        *any.downcast::<i32, Cpu>()?.try_into_buffer()?.host_mut()?,
        [0, 1]
    );
    Ok(())
}

#[test]
fn any_whole_byte_dtype_can_be_allocated() -> Result<()> {
    let cpu = AnyDevice::from(CPU);
    let fp8 = AnyBuffer::zeros(&cpu, "float8_e5m2".parse()?, &[3])?;
    assert_eq!(
        fp8.to_device(&cpu)?.to_dlpack()?.dtype().code(),
        DTypeCode::FLOAT8_E5M2
    );
    assert!(message(AnyBuffer::zeros(&cpu, "i4".parse()?, &[2])).contains("whole number of bytes"));
    assert_eq!(cpu.downcast_ref::<Cpu>(), Some(&CPU));
    Ok(())
}

#[test]
fn an_outside_device_is_held_and_moved_from() -> Result<()> {
    let any = AnyBuffer::without_dlpack(counting(&[3]).to_device(&Frugal::new())?.into_shared());
    assert!(any.is::<i32, Frugal>() && any.to_dlpack().is_err());
    assert_eq!(
        any.to_device(&"cpu".parse()?)?
            .downcast::<i32, Cpu>()?
            .to_vec()?,
        [0, 1, 2]
    );
    Ok(())
}

#[test]
fn a_tensor_with_no_backend_or_element_type_passes_through() -> Result<()> {
    let (rocm, fp4) = (
        "rocm:2".parse()?,
        DType::new(DTypeCode::FLOAT4_E2M1FN, 4, 1),
    );
    for (device, dtype, cause) in [
        (rocm, f32::DTYPE, "no backend"),
        (DeviceId::CPU, fp4, "whole number"),
    ] {
        let mut producer =
            Producer::new(&[4], &[1], 0).with(|t| (t.device, t.dtype) = (device, dtype));
        let any = AnyBuffer::from_dlpack(producer.send()?)?;
        assert!(message(any.deep_copy()).contains(cause));
        let again = any.to_dlpack()?;
        assert_eq!(
            (again.device(), again.dtype(), again.flags()),
            (device, dtype, Flags::READ_ONLY)
        );
        drop(again);
        let plain = ExportOptions::new();
        for options in [
            plain.copy(CopyPolicy::Always),
            plain.device("cuda:0".parse()?),
            plain.stream(Stream::LEGACY_DEFAULT),
            plain.max_version(Version::LEGACY),
        ] {
            assert!(matches!(
                any.to_dlpack_with(options),
                Err(Error::Unsupported { .. })
            ));
        }
        let original = any.into_dlpack()?;
        assert_eq!(
            (original.flags(), producer.deletions.count()),
            (Flags::NONE, 0)
        );
        drop(original);
        assert_eq!(producer.deletions.count(), 1);
    }
    Ok(())
}

struct Describe;

impl<T: Element, D: Device> Visitor<T, D> for Describe {
    type Output = (usize, DeviceType);

    fn visit(self, buffer: SharedBuffer<T, D>) -> Self::Output {
        (buffer.len() * size_of::<T>(), D::DEVICE_TYPE)
    }
}

struct Mean;

impl<T: Float, D: Backend> Visitor<T, D> for Mean {
    type Output = Result<f64>;

    fn visit(self, buffer: SharedBuffer<T, D>) -> Result<f64> {
        Ok(buffer.sum()?.to_f64().unwrap() / buffer.len() as f64)
    }
}

#[test]
fn a_visitor_sees_the_real_types_of_a_list_that_can_be_narrowed_or_extended() -> Result<()> {
    assert_eq!(
        AnyBuffer::from(counting(&[3])).visit(Describe)?,
        (12, DeviceType::CPU)
    );

    let floats = AnyBuffer::from(Buffer::from_slice(&CPU, &[1.0f32, 2.0])?);
    assert_eq!(floats.visit_among::<Floats, Cpu, _>(Mean)??, 1.5);
    assert_eq!(
        message(AnyBuffer::from(counting(&[1])).visit_among::<Floats, Cpu, _>(Mean)),
        "cannot visit: the buffer holds i32 on cpu (Cpu), expected one of f16, bf16, f32, f64 on one of Cpu"
    );

    let outside =
        AnyBuffer::without_dlpack(Buffer::full(&Frugal::new(), &[2], [1u8; 3])?.into_shared());
    assert!(outside.visit(Describe).is_err());
    let found = outside.visit_among::<(Elements, [u8; 3]), (Devices, Frugal), _>(Describe)?;
    assert_eq!(found, (6, DeviceType::EXTENSION));
    Ok(())
}
