//! Tensors, and devices by their names.

use devbuf::dlpack::TensorBuilder;
use devbuf::prelude::*;
use devbuf_vulkan::{Features, TensorData, Vulkan, VulkanHost};

use crate::process::is_alone_after;
use crate::{assert_fails, on_device};

#[test]
fn one_call_lets_text_and_tensors_name_the_device() -> Result<()> {
    if !is_alone_after("true") {
        return Ok(());
    }
    on_device(|device| {
        assert_fails("vulkan:0".parse::<AnyDevice>(), "call `register`");
        devbuf_vulkan::register()?;
        let names = Vec::from_iter(AnyDevice::available().iter().map(ToString::to_string));
        assert!(
            names.contains(&"vulkan:0".into()) && names.contains(&"vulkan_host:0".into()),
            "{names:?}"
        );
        assert!(
            "vulkan_host"
                .parse::<AnyDevice>()?
                .downcast_ref::<VulkanHost>()
                .is_some()
        );
        let parsed: AnyDevice = "Vulkan:0".parse()?;
        assert!(
            parsed
                .downcast_ref::<Vulkan>()
                .unwrap()
                .same_context(&device)
        );
        assert_fails("vulkan:99".parse::<AnyDevice>(), "vulkan:99");
        let any = AnyBuffer::from_dlpack(Buffer::full(&device, &[2], 3i16)?.into_dlpack()?)?;
        assert_eq!(any.downcast::<i16, Vulkan>()?.to_vec()?, [3, 3]);
        Ok(())
    })
}

#[test]
fn a_tensor_points_to_its_buffers_description() -> Result<()> {
    on_device(|device| {
        let x = Buffer::full(&device, &[6], 1.0f32)?
            .into_shared()
            .slice(0, 2..)?;
        let tensor = x.to_dlpack()?;
        // SAFETY: that is the documented meaning, and the tensor is live.
        let data = unsafe { &*tensor.data().cast::<TensorData>() };
        assert_eq!((data.buffer, tensor.byte_offset()), Vulkan::raw_buffer(&x));
        assert_eq!(
            (data.device, data.bytes, tensor.byte_offset()),
            (device.raw_device().handle(), 24, 8)
        );
        Ok(())
    })
}

#[test]
fn another_producers_tensor_is_never_followed() -> Result<()> {
    on_device(|device| {
        devbuf::register::<Vulkan>()?;
        let builder = TensorBuilder::new(
            std::ptr::dangling_mut::<u64>().cast(),
            device.id(),
            u8::DTYPE,
            &[4],
        );
        // SAFETY: under this label `data` is opaque.
        let tensor = unsafe { builder.build(()) }?;
        let (tensor, error) = SharedBuffer::<u8, _>::from_dlpack(&device, tensor)
            .unwrap_err()
            .into_parts();
        assert_fails(Err::<(), _>(error), "another library made it");
        let passing = AnyBuffer::from_dlpack(tensor)?;
        assert_fails(passing.deep_copy(), "another library made it");
        assert_eq!(passing.into_dlpack()?.data().addr(), 8);
        Ok(())
    })
}

#[test]
fn a_tensor_is_refused_by_another_context_and_by_the_wrong_kind_of_memory() -> Result<()> {
    on_device(|device| {
        let other = Vulkan::with_features(0, Features::default())?;
        let x = Buffer::full(&device, &[2], 1u8)?.into_shared();
        assert_fails(
            SharedBuffer::<u8, _>::from_dlpack(&other, x.to_dlpack()?),
            "another context",
        );
        let visible = device.host_visible()?;
        assert_fails(
            SharedBuffer::<u8, _>::from_dlpack(&visible, x.to_dlpack()?),
            "host-visible",
        );

        let tensor = x.to_dlpack()?;
        let longer = TensorBuilder::new(tensor.data(), tensor.device(), u8::DTYPE, &[3]);
        // SAFETY: the import refuses it before anything is read.
        let longer = unsafe { longer.build(tensor) }?;
        assert_fails(
            SharedBuffer::<u8, _>::from_dlpack(&device, longer),
            "at most 2",
        );
        Ok(())
    })
}

#[test]
fn only_host_visible_memory_goes_to_the_cpu_without_a_copy() -> Result<()> {
    on_device(|device| {
        let options = ExportOptions::new()
            .device(DeviceId::CPU)
            .copy(CopyPolicy::Never);
        let mut x = Buffer::full(&VulkanHost::new(0)?, &[3], 1i32)?;
        let address = x.host()?.as_ptr();
        x.map_in_place(|x| x + 1)?;
        let on_cpu = Buffer::<i32, _>::from_dlpack(&Cpu::new(), x.into_dlpack_with(options)?)?;
        assert_eq!(
            (on_cpu.host()?.as_ptr(), on_cpu.to_vec()?),
            (address, vec![2; 3])
        );
        assert_fails(
            Buffer::full(&device, &[3], 1)?.into_dlpack_with(options),
            "without a copy",
        );
        Ok(())
    })
}
