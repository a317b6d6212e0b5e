//! What real producers send, and what they must not.

use std::ptr;

use devbuf::DTypeCode;
use devbuf::dlpack::ffi::DLTensor;
use devbuf::dlpack::{Flags, Version};
use devbuf::prelude::*;
use proptest::prelude::*;

use crate::producer::Producer;
use crate::{CPU, message, seeded};

#[test]
fn another_major_version_is_deleted_unread_and_any_minor_is_accepted() -> Result<()> {
    for major in [0, 2] {
        let mut producer = Producer::new(&[2], &[1], 0).with(|t| t.shape = ptr::dangling_mut());
        producer.versioned.version = Version::new(major, 0);
        assert!(matches!(
            producer.send(),
            Err(Error::Descriptor {
                field: "version",
                ..
            })
        ));
        assert_eq!(producer.deletions.count(), 1);
    }
    let mut producer = Producer::new(&[2], &[1], 0);
    producer.versioned.version = Version::new(1, 999);
    assert_eq!(producer.shared()?.to_vec()?, [0., 1.]);
    Ok(())
}

#[test]
fn null_strides_mean_row_major_and_rank_zero_needs_no_arrays() -> Result<()> {
    assert_eq!(Producer::new(&[2, 3], &[], 0).shared()?.strides(), [3, 1]);
    assert_eq!(*Producer::new(&[], &[], 5).shared()?.host()?, [5.]);
    Ok(())
}

#[test]
fn an_empty_tensor_may_have_any_data_and_strides() -> Result<()> {
    for address in [0, 1, usize::MAX] {
        let mut producer = Producer::new(&[3, 0], &[i64::MIN, i64::MAX], 0)
            .with(|t| t.data = ptr::without_provenance_mut(address));
        let buffer = producer.shared()?;
        assert!(buffer.is_contiguous() && buffer.host()?.is_empty());
        assert_eq!(buffer.shape(), [3, 0]);
    }
    Ok(())
}

#[test]
fn the_stride_of_an_axis_of_length_one_is_ignored() -> Result<()> {
    for stride in [0, -7, 99, i64::MIN, i64::MAX] {
        assert_eq!(
            *Producer::new(&[2, 1, 2], &[2, stride, 1], 0)
                .shared()?
                .host()?,
            [0., 1., 2., 3.]
        );
        let mut producer = Producer::new(&[1, 2], &[stride, 3], 0).flagged(Flags::IS_COPIED);
        assert_eq!(producer.owned()?.view().reverse(0)?.to_vec()?, [0., 3.]);
    }
    Ok(())
}

#[test]
fn with_negative_strides_data_is_the_first_logical_element() -> Result<()> {
    assert_eq!(
        Producer::new(&[2, 2], &[-4, -1], 9).shared()?.to_vec()?,
        [9., 8., 5., 4.]
    );
    Ok(())
}

#[test]
fn overlapping_strides_are_readable_but_never_writable() -> Result<()> {
    for (strides, expected) in [([0, 1], [0., 1., 0., 1.]), ([1, 1], [0., 1., 1., 2.])] {
        let mut producer = Producer::new(&[2, 2], &strides, 0).flagged(Flags::IS_COPIED);
        assert_eq!(producer.shared()?.to_vec()?, expected);
        assert!(message(producer.owned()).contains("overlap"));
        // SAFETY: nothing else uses the memory.
        let claimed = unsafe { Buffer::<f32, _>::from_dlpack_unique(&CPU, producer.send()?) };
        assert!(message(claimed).contains("overlap"));
        assert_eq!(producer.deletions.count(), 3);
    }
    Ok(())
}

#[test]
fn alignment_is_checked_after_the_byte_offset_is_added() -> Result<()> {
    let at = |shift, offset| {
        Producer::new(&[2], &[1], 0).with(|t| {
            t.data = t.data.wrapping_byte_add(shift);
            t.byte_offset = offset;
        })
    };
    assert_eq!(at(1, 7).shared()?.to_vec()?, [2., 3.]);
    for mut producer in [at(1, 0), at(0, 1)] {
        let refusal = message(producer.shared());
        assert!(
            refusal.contains("not aligned") && refusal.contains("copy_from_dlpack"),
            "{refusal}"
        );
        let copy = Buffer::<f32, _>::copy_from_dlpack(&CPU, &producer.send()?)?;
        let bytes = producer
            .memory
            .view()
            .reinterpret::<u8>()?
            .slice(0, 1..9)?
            .to_vec()?;
        assert_eq!(copy.view().reinterpret::<u8>()?.to_vec()?, bytes);
    }
    Ok(())
}

#[test]
fn shape_and_strides_are_copied_on_import() -> Result<()> {
    let mut producer = Producer::new(&[2, 2], &[2, 1], 0);
    let tensor = producer.send()?;
    producer.shape[0] = 1 << 40;
    producer.strides[1] = -9;
    assert_eq!(
        SharedBuffer::<f32, _>::from_dlpack(&CPU, tensor)?.to_vec()?,
        [0., 1., 2., 3.]
    );
    Ok(())
}

#[test]
fn any_nonzero_bool_byte_is_true() -> Result<()> {
    let mut producer = Producer::new(&[3], &[1], 0).with(|t| t.dtype = Bool::DTYPE);
    producer.memory.view_mut().reinterpret::<u8>()?.host_mut()?[..3].copy_from_slice(&[0, 0x22, 1]);
    assert_eq!(
        SharedBuffer::<Bool, _>::from_dlpack(&CPU, producer.send()?)?.to_vec()?,
        [false, true, true]
    );
    Ok(())
}

#[test]
fn a_legacy_tensor_is_read_only_and_stays_so_when_passed_on() -> Result<()> {
    let mut producer = Producer::new(&[2], &[1], 0);
    let tensor = producer.send_legacy()?;
    // SAFETY: nothing else uses the memory.
    let refused = unsafe { Buffer::<f32, _>::from_dlpack_unique(&CPU, tensor) }.unwrap_err();
    assert!(refused.to_string().contains("read-only"));
    // SAFETY: the pointer was just given up.
    let wrapped = unsafe { ManagedTensor::from_raw(refused.into_inner().into_raw()) }?;
    assert_eq!(
        (wrapped.flags(), producer.deletions.count()),
        (Flags::READ_ONLY, 0)
    );
    drop(wrapped);
    assert_eq!(producer.deletions.count(), 1);
    Ok(())
}

#[test]
fn a_null_deleter_is_fine() -> Result<()> {
    let mut producer = Producer::new(&[1], &[1], 4);
    producer.versioned.deleter = None;
    assert_eq!(producer.shared()?.to_vec()?, [4.]);
    assert_eq!(producer.send_legacy()?.shape(), [1]);
    Ok(())
}

#[test]
fn unknown_devices_and_dtypes_are_held_and_passed_on_unread() -> Result<()> {
    let fp4 = |lanes| DType::new(DTypeCode::FLOAT4_E2M1FN, 4, lanes);
    for (device, dtype) in [
        (10, fp4(2)),
        (1, fp4(1)),
        (777, DType::new(DTypeCode(200), 24, 3)),
    ] {
        let device = DeviceId::new(DeviceType(device), 3);
        let mut producer = Producer::new(&[5], &[1], 0)
            .flagged(Flags(1 << 40))
            .with(|t| {
                (t.device, t.dtype, t.data) = (device, dtype, ptr::without_provenance_mut(0x1000));
            });
        let tensor = producer.send()?;
        assert_eq!(
            (tensor.device(), tensor.dtype(), tensor.flags()),
            (device, dtype, Flags(1 << 40))
        );
        assert_eq!(tensor.into_raw(), &raw mut producer.versioned);
        assert_eq!(producer.deletions.count(), 0);
    }
    Ok(())
}

#[test]
fn only_the_flags_make_an_import_writable() -> Result<()> {
    let column_major = |flags| Producer::new(&[2, 2], &[1, 2], 0).flagged(flags);
    assert!(message(column_major(Flags::NONE).owned()).contains("IS_COPIED"));
    assert!(
        message(column_major(Flags::IS_COPIED | Flags::READ_ONLY).owned()).contains("read-only")
    );
    assert!(
        message(column_major(Flags::IS_COPIED).shared()?.try_into_buffer()).contains("read-only")
    );

    let mut producer = column_major(Flags::IS_COPIED);
    let mut buffer = producer.owned()?;
    buffer.write_from(&[5., 6., 7., 8.])?;
    assert_eq!(buffer.into_shared().to_dlpack()?.flags(), Flags::READ_ONLY);
    assert_eq!(producer.memory.host()?[..4], [5., 7., 6., 8.]);
    Ok(())
}

#[test]
fn a_bad_descriptor_names_its_field_and_is_deleted_once() {
    let plain = || Producer::new(&[2, 2], &[2, 1], 0);
    let cl_mem = DeviceId::new(DeviceType::OPENCL, 0);
    let cases = [
        ("ndim", plain().with(|t| t.ndim = -1)),
        (
            "ndim",
            plain().with(|t| (t.ndim, t.shape) = (65, ptr::dangling_mut())),
        ),
        ("ndim", plain().with(|t| t.ndim = i32::MAX)),
        ("shape", plain().with(|t| t.shape = ptr::null_mut())),
        ("shape", Producer::new(&[2, -1], &[1, 1], 0)),
        ("shape", Producer::new(&[0, i64::MIN], &[1, 1], 0)),
        ("shape", Producer::new(&[1 << 32, 1 << 32], &[0, 0], 0)),
        ("shape", Producer::new(&[1 << 61], &[], 0)),
        ("strides", Producer::new(&[2], &[i64::MIN], 0)),
        ("strides", Producer::new(&[2, 2], &[1 << 60, -(1 << 60)], 0)),
        (
            "dtype",
            plain().with(|t| t.dtype = DType::new(DTypeCode::FLOAT, 0, 1)),
        ),
        (
            "dtype",
            plain().with(|t| t.dtype = DType::new(DTypeCode::FLOAT, 32, 0)),
        ),
        (
            "device",
            plain().with(|t| t.device = DeviceId::new(DeviceType::CUDA, -1)),
        ),
        ("data", plain().with(|t| t.data = ptr::null_mut())),
        (
            "data",
            plain().with(|t| t.data = ptr::without_provenance_mut(usize::MAX - 7)),
        ),
        (
            "data",
            Producer::new(&[9], &[-1], 0).with(|t| t.data = ptr::without_provenance_mut(8)),
        ),
        (
            "byte_offset",
            plain().with(|t| t.byte_offset = u64::MAX - 3),
        ),
        (
            "byte_offset",
            Producer::new(&[2], &[-1], 0).with(|t| t.device = cl_mem),
        ),
    ];
    for (expected, mut producer) in cases {
        for outcome in [producer.send(), producer.send_legacy()] {
            match outcome {
                Err(Error::Descriptor { field, .. }) => assert_eq!(field, expected),
                other => panic!("{expected}: {other:?}"),
            }
        }
        assert_eq!(producer.deletions.count(), 2);
    }
    // SAFETY: null is allowed.
    assert!(message(unsafe { ManagedTensor::from_raw(ptr::null_mut()) }).contains("null"));
}

#[test]
fn sub_byte_floats_must_have_their_own_width() {
    for (code, bits) in [(DTypeCode::FLOAT4_E2M1FN, 8), (DTypeCode::FLOAT6_E2M3FN, 4)] {
        let mut producer =
            Producer::new(&[1], &[1], 0).with(|t| t.dtype = DType::new(code, bits, 1));
        assert!(message(producer.send()).contains("`dtype`"));
    }
}

#[test]
fn padded_lanes_are_never_read_as_packed() -> Result<()> {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(transparent)]
    struct Pair(u8);

    impl Element for Pair {
        const DTYPE: DType = DType::new(DTypeCode::FLOAT4_E2M1FN, 4, 2);
    }

    let padded = || Producer::new(&[2], &[1], 0).flagged(Flags::IS_SUBBYTE_TYPE_PADDED);
    let mut pairs = padded().with(|t| t.dtype = Pair::DTYPE);
    assert!(message(SharedBuffer::<Pair, _>::from_dlpack(&CPU, pairs.send()?)).contains("padded"));
    assert!(message(Buffer::<Pair, _>::copy_from_dlpack(&CPU, &pairs.send()?)).contains("padded"));
    assert!(message(AnyBuffer::from_dlpack(pairs.send()?)?.deep_copy()).contains("padded"));
    assert_eq!(padded().shared()?.to_vec()?, [0., 1.]);
    Ok(())
}

#[test]
fn a_long_chain_of_round_trips_is_released_without_recursion() -> Result<()> {
    for device in [DeviceId::CPU, "rocm:0".parse()?] {
        let mut producer = Producer::new(&[2], &[1], 0).with(|t| t.device = device);
        let mut any = AnyBuffer::from_dlpack(producer.send()?)?;
        for _ in 0..50_000 {
            any = AnyBuffer::from_dlpack(any.to_dlpack()?)?;
        }
        drop(any);
        assert_eq!(producer.deletions.count(), 1);
    }
    Ok(())
}

#[test]
fn a_mismatch_names_both_sides() {
    let mut producer = Producer::new(&[2], &[1], 0)
        .with(|t| (t.dtype, t.device) = (f16::DTYPE, DeviceId::new(DeviceType::CUDA, 1)));
    assert_eq!(
        message(producer.shared()),
        "cannot import as SharedBuffer<f32, Cpu>: the tensor holds f16 on cuda:1, expected f32 on cpu"
    );
    assert_eq!(producer.deletions.count(), 1);
}

fn borrowed(tensor: &DLTensor) -> (Result<Vec<f32>>, Result<Vec<f32>>) {
    // SAFETY: the producer outlives this call, and holds every element that is described.
    unsafe {
        let through_view =
            View::<f32, _>::from_dl_tensor(&CPU, tensor).and_then(|view| Ok(view.host()?.to_vec()));
        (tensor.as_slice().map(<[f32]>::to_vec), through_view)
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_slice_shortcut_agrees_with_a_full_import(
        axes in prop::collection::vec((-1..4i64, -1..4i64), 0..3),
        shift in 0..5usize,
        offset in prop::sample::select(vec![0, 0, 0, 3, 4]),
    ) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let producer = Producer::new(&shape, &strides, 100)
            .with(|t| (t.data, t.byte_offset) = (t.data.wrapping_byte_add(shift), offset));
        let (shortcut, full) = borrowed(&producer.versioned.dl_tensor);
        let bits = |values: Result<Vec<f32>>| values.ok().map(|v| v.iter().map(|v| v.to_bits()).collect::<Vec<_>>());
        prop_assert_eq!(bits(shortcut), bits(full));
    }
}
