//! Tensors whose `data` is a `cl_mem`.

use std::ptr;

use cl3::ext as cl;
use devbuf::Rejected;
use devbuf::bytemuck::{Pod, Zeroable};
use devbuf::dlpack::{Flags, Stream, TensorBuilder};
use devbuf::prelude::*;
use opencl3::memory::{Buffer as NativeBuffer, ClMem};

use crate::support::*;

/// A tensor of the values 0 to 7, as `edit` describes them.
fn foreign(
    device: &OpenCl,
    flags: u64,
    shape: &[usize],
    edit: impl FnOnce(TensorBuilder) -> TensorBuilder,
) -> Result<ManagedTensor> {
    let mem = native(device.raw_context(), flags, &[0u32, 1, 2, 3, 4, 5, 6, 7]);
    // SAFETY: the tensor owns the object, and an import checks the rest with the driver.
    unsafe { edit(describe(&mem, shape)).build(mem) }
}

#[test]
fn data_is_a_handle_and_byte_offset_points_into_it() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let tensor = foreign(&device, 0, &[3], |tensor| {
        tensor.byte_offset(20).strides(&[-2])
    })?;
    let mem = tensor.data();
    let shared = SharedBuffer::<u32, _>::from_dlpack(&device, tensor)?;
    assert_eq!(shared.to_vec()?, [5, 3, 1]);
    let again = shared.to_dlpack()?;
    assert_eq!(
        (again.data(), again.byte_offset(), again.strides()),
        (mem, 20, &[-2][..])
    );
    Ok(())
}

#[test]
fn svm_is_exported_inside_a_cl_mem() -> Result<()> {
    let device = require!(OpenClSvm::new(0));
    let x = counting(&device, 3)?;
    let (address, tensor) = (x.as_svm_ptr(), x.into_dlpack()?);
    let (mem, retained) = (tensor.data(), retain::<u32>(tensor.data()));
    assert_ne!(mem.addr(), address.addr());
    assert_eq!(retained.host_ptr().unwrap() as usize, address.addr());

    let mut back = Buffer::<u32, _>::from_dlpack(&OpenClSvm::for_tensor(&tensor)?, tensor)?;
    assert_eq!(back.as_svm_ptr(), address);
    add(&mut back, 1)?;
    drop(back);
    assert_eq!(Buffer::full(&device, &[3], 9u32)?.to_vec()?, [9; 3]);
    assert_eq!(read_raw::<u32>(device.raw_queue(), mem, 3), [1, 2, 3]);
    Ok(())
}

#[test]
fn svm_refuses_a_plain_object_but_not_the_reverse() -> Result<()> {
    let (svm, device) = (require!(OpenClSvm::new(0)), OpenCl::new(0)?);
    let plain = counting(&device, 2)?.into_dlpack()?;
    assert_fails(
        SharedBuffer::<u32, _>::from_dlpack(&svm, plain),
        "no shared virtual memory",
    );
    let tensor = counting(&svm, 2)?.into_dlpack()?;
    assert_eq!(
        *SharedBuffer::<u32, _>::from_dlpack(&device, tensor)?.host()?,
        [0, 1]
    );
    Ok(())
}

#[test]
fn the_context_comes_from_the_object_and_not_the_label() -> Result<()> {
    let (device, context) = (require!(OpenCl::new(0)), native_context()?);
    let mem = native(context.get(), 0, &[4u32, 5]);
    let builder = TensorBuilder::new(
        mem.get(),
        DeviceId::new(DeviceType::OPENCL, 77),
        u32::DTYPE,
        &[2],
    );
    // SAFETY: the tensor owns the object.
    let tensor = unsafe { builder.build(mem) }?;
    let (tensor, error) = SharedBuffer::<u32, _>::from_dlpack(&device, tensor)
        .unwrap_err()
        .into_parts();
    assert!(
        matches!(error, Error::Mismatch { .. }) && error.to_string().contains("belongs to context")
    );

    let fitting = OpenCl::for_tensor(&tensor)?;
    assert_eq!(fitting.raw_context(), context.get());
    assert_eq!(
        OpenCl::for_tensor(&tensor)?.raw_queue(),
        fitting.raw_queue()
    );
    assert_eq!(
        SharedBuffer::<u32, _>::from_dlpack(&fitting, tensor)?.to_vec()?,
        [4, 5]
    );
    Ok(())
}

#[test]
fn our_own_tensors_find_the_device_that_made_them() -> Result<()> {
    for device in [require!(OpenCl::new(0)), private()?] {
        let tensor = counting(&device, 2)?.into_dlpack()?;
        assert_eq!(OpenCl::for_tensor(&tensor)?.raw_queue(), device.raw_queue());
    }
    assert_fails(
        OpenCl::for_tensor(&counting(&Cpu::new(), 2)?.into_dlpack()?),
        "on cpu",
    );
    Ok(())
}

#[test]
fn a_tensor_that_reaches_past_its_object_is_refused() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let import = |len, offset, stride| -> Result<_> {
        let tensor = foreign(&device, 0, &[len], |tensor| {
            tensor.byte_offset(offset).strides(&[stride])
        })?;
        SharedBuffer::<u32, _>::from_dlpack(&device, tensor)?.to_vec()
    };
    assert_eq!(import(2, 24, 1)?, [6, 7]);
    assert_fails(import(9, 0, 1), "a cl_mem of 32 bytes");
    assert_fails(import(2, 28, 1), "a cl_mem of 32 bytes");
    assert_fails(import(2, 0, 8), "a cl_mem of 32 bytes");
    assert!(matches!(import(2, 0, -1), Err(Error::Descriptor { .. })));
    Ok(())
}

#[test]
fn a_misaligned_offset_needs_a_copy() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let tensor = foreign(&device, 0, &[2], |tensor| {
        tensor.byte_offset(5).strides(&[2])
    })?;
    let tensor = SharedBuffer::<u32, _>::from_dlpack(&device, tensor)
        .unwrap_err()
        .into_inner();
    let bytes: &[u8] = bytemuck::cast_slice(&[0u32, 1, 2, 3, 4]);
    let expected = [5, 13].map(|at| bytemuck::pod_read_unaligned::<u32>(&bytes[at..at + 4]));
    assert_eq!(
        Buffer::<u32, _>::copy_from_dlpack(&device, &tensor)?.to_vec()?,
        expected
    );
    Ok(())
}

#[test]
fn the_objects_flags_bound_the_import() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let tensor = |flags| {
        foreign(&device, flags, &[2], |tensor| {
            tensor.flags(Flags::IS_COPIED)
        })
    };
    assert_fails(
        Buffer::<u32, _>::from_dlpack(&device, tensor(cl::CL_MEM_READ_ONLY)?),
        "READ_ONLY",
    );
    assert_fails(
        SharedBuffer::<u32, _>::from_dlpack(&device, tensor(cl::CL_MEM_WRITE_ONLY)?),
        "WRITE_ONLY",
    );
    assert_eq!(
        SharedBuffer::<u32, _>::from_dlpack(&device, tensor(cl::CL_MEM_READ_ONLY)?)?.to_vec()?,
        [0, 1]
    );
    Ok(())
}

#[test]
fn memory_that_the_host_may_not_access_is_copied_by_way_of_the_device() -> Result<()> {
    let device = require!(OpenCl::new(0));
    for (flag, name) in [
        (cl::CL_MEM_HOST_NO_ACCESS, "CL_MEM_HOST_NO_ACCESS"),
        (cl::CL_MEM_HOST_WRITE_ONLY, "CL_MEM_HOST_WRITE_ONLY"),
        (cl::CL_MEM_HOST_READ_ONLY, "CL_MEM_HOST_READ_ONLY"),
    ] {
        let tensor = foreign(&device, flag, &[3], |tensor| {
            tensor.byte_offset(8).flags(Flags::IS_COPIED)
        })?;
        let mut x = Buffer::<u32, _>::from_dlpack(&device, tensor)?;
        x.view_mut().slice(0, 1..)?.write_from(&[8, 9])?;
        assert_eq!(x.to_vec()?, [2, 8, 9]);
        assert_eq!(*x.to_device(&Cpu::new())?.host()?, [2, 8, 9]);
        assert_fails(x.host_mut(), name);
        assert_eq!(x.host().is_ok(), flag == cl::CL_MEM_HOST_READ_ONLY);
        let as_cpu = ExportOptions::new().device(DeviceId::CPU);
        let tensor = x
            .into_shared()
            .to_dlpack_with(as_cpu.copy(CopyPolicy::IfNeeded))?;
        let host = SharedBuffer::<u32, _>::from_dlpack(&Cpu::new(), tensor)?;
        assert_eq!(host.to_vec()?, [2, 8, 9]);
    }
    Ok(())
}

/// An `f32` to DLPack, which may lie at any address.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[bytemuck(crate = "devbuf::bytemuck")]
#[repr(transparent)]
struct Unaligned([u8; 4]);

impl Element for Unaligned {
    const DTYPE: DType = f32::DTYPE;
}

#[test]
fn an_object_over_an_odd_address_is_never_a_buffer_of_floats() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let odd = |len: usize| -> Result<_> {
        let bytes = [&[0u8][..], bytemuck::cast_slice(&[1.5f32, 2.5, 3.5, 4.5])].concat();
        let bytes = Buffer::from_slice(&Cpu::new(), &bytes)?.into_shared();
        let host = bytes.slice(0, 1..)?.reinterpret::<Unaligned>()?;
        drop(bytes);
        let whole = device.adopt(host.try_into_buffer()?)?.into_shared();
        whole.slice(0, 4 - len..)
    };
    // From the start of the object, and from an offset.
    for x in [odd(4)?, odd(2)?] {
        let tensor =
            assert_handed_back(SharedBuffer::<f32, _>::from_dlpack(&device, x.to_dlpack()?));
        let copy = Buffer::<f32, _>::copy_from_dlpack(&device, &tensor)?;
        assert_eq!(copy.to_vec()?, [1.5, 2.5, 3.5, 4.5][4 - x.len()..]);
        assert_fails(
            AnyBuffer::from_dlpack(tensor)?.downcast::<f32, OpenCl>(),
            "not aligned",
        );
        assert_fails(x.reinterpret::<f32>(), "not aligned");
        // SAFETY: the description is of a live buffer, which nothing writes.
        let lent = unsafe { View::<f32, _>::from_dl_tensor(&device, &*x.as_dl_tensor()?) };
        assert_fails(lent, "not aligned");
        assert_handed_back(Buffer::<f32, _>::from_dlpack(
            &device,
            x.try_into_buffer()?.into_dlpack()?,
        ));
    }
    Ok(())
}

#[track_caller]
fn assert_handed_back<T>(import: Result<T, Rejected<ManagedTensor>>) -> ManagedTensor {
    let (tensor, error) = import.err().expect("it is misaligned").into_parts();
    assert!(error.to_string().contains("not aligned"), "{error}");
    tensor
}

#[test]
fn a_sub_buffer_is_bounded_by_its_own_size() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let parent = native(device.raw_context(), 0, &(0..2048).collect::<Vec<u32>>());
    let import = |len| -> Result<_> {
        // SAFETY: the tensor owns the sub-buffer, which keeps its parent.
        let tensor = unsafe {
            let part = parent
                .create_sub_buffer(cl::CL_MEM_READ_WRITE, 1024, 2)
                .unwrap();
            describe(&part, &[len]).build(part)
        };
        Ok(SharedBuffer::<u32, _>::from_dlpack(&device, tensor?)?
            .host()?
            .to_vec())
    };
    assert_eq!(import(2)?, [1024, 1025]);
    assert_fails(import(3), "a cl_mem of 8 bytes");
    Ok(())
}

#[test]
fn an_image_is_not_a_tensor() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let format = cl::cl_image_format {
        image_channel_order: cl::CL_RGBA,
        image_channel_data_type: cl::CL_UNSIGNED_INT8,
    };
    // SAFETY: zeros are a valid description, and no host memory is involved.
    let image = unsafe {
        let mut description: cl::cl_image_desc = std::mem::zeroed();
        (description.image_type, description.image_width) = (cl::CL_MEM_OBJECT_IMAGE1D, 4);
        cl3::memory::create_image(
            device.raw_context(),
            0,
            &format,
            &description,
            ptr::null_mut(),
        )
    };
    let image = NativeBuffer::<u32>::new(require!(
        image.map_err(|code| Error::unavailable("an image", code))
    ));
    // SAFETY: the tensor owns the object.
    let tensor = unsafe { describe(&image, &[4]).build(image) }?;
    assert_fails(
        SharedBuffer::<u32, _>::from_dlpack(&device, tensor),
        "an OpenCL image",
    );
    Ok(())
}

#[test]
fn the_deleter_waits_for_queued_work() -> Result<()> {
    let device = require!(private());
    let tensor = foreign(&device, 0, &[2], |tensor| tensor.flags(Flags::IS_COPIED))?;
    let (mem, _retained) = (tensor.data(), retain::<u32>(tensor.data()));
    let mut x = Buffer::<u32, _>::from_dlpack(&device, tensor)?;
    let (observer, gate) = (
        device.new_queue()?,
        Gate::close(device.raw_context(), device.raw_queue()),
    );
    x.fill(9)?;
    let seen = gate.open_during(|| {
        drop(x);
        read_raw::<u32>(observer.raw_queue(), mem, 3)
    });
    assert_eq!(seen, [9, 9, 2]);
    Ok(())
}

#[test]
fn a_stream_cannot_be_served() -> Result<()> {
    let shared = counting(&require!(OpenCl::new(0)), 2)?.into_shared();
    assert_fails(
        shared.to_dlpack_with(ExportOptions::new().stream(Stream::LEGACY_DEFAULT)),
        "no streams",
    );
    assert_eq!(
        shared
            .to_dlpack_with(ExportOptions::new().stream(Stream::UNORDERED))?
            .shape(),
        [2]
    );
    Ok(())
}
