//! Large buffers, staging, queued work and adopted pages.

use std::sync::Arc;

use devbuf::dlpack::{Flags, TensorBuilder};
use devbuf::prelude::*;
use devbuf_vulkan::{Vulkan, VulkanHost};

use crate::process::{is_alone_after, is_sanitized, status_bytes};
use crate::{assert_fails, on_device};

#[test]
fn a_buffer_beyond_the_binding_limit_is_reached_to_its_end() -> Result<()> {
    on_device(|device| {
        // lavapipe binds 128 MiB.
        const LEN: usize = (17 << 20) + 3;
        let mut x = Buffer::<u64, _>::zeros(&device, &[LEN])?;
        x.map_in_place(|x| x + element_index().cast::<u64>())?;
        assert_eq!(x.scalar_at(&[LEN - 1])?.get()?, LEN as u64 - 1);
        assert_eq!(x.sum()?, (LEN * (LEN - 1) / 2) as u64);
        Ok(())
    })
}

#[test]
fn a_launch_of_more_groups_than_the_limit_is_whole() -> Result<()> {
    #[devbuf::kernel::kernel]
    fn lengths(out: &mut u8, row: devbuf::kernel::Row<u8>) {
        *out = devbuf::kernel::across(row.len()).max(|j| row[j]);
    }
    on_device(|device| {
        let one = Buffer::full(&device, &[1], 1u8)?;
        let mut out = Buffer::zeros(&device, &[70_000 * 256])?;
        lengths(&mut out, &one.view().broadcast(&[70_000 * 256, 1])?)?;
        assert_eq!(out.min()?, 1);
        Ok(())
    })
}

#[test]
fn transfers_are_whole_across_stages() -> Result<()> {
    on_device(|device| {
        let values = Vec::from_iter((0..(9 << 20) + 5).map(|n: u32| (n % 251) as u8));
        let local = Buffer::from_slice(&device, &values)?;
        let visible = local
            .view()
            .slice(0, 3..)?
            .to_device(&device.host_visible()?)?;
        assert!(*visible.host()? == values[3..]);
        assert!(visible.to_device(&device)?.to_vec()? == values[3..]);
        Ok(())
    })
}

#[test]
fn a_long_queue_of_dropped_buffers_holds_bounded_memory() -> Result<()> {
    if !is_alone_after("true") {
        return Ok(());
    }
    on_device(|device| {
        let values = vec![1.0f32; 2 << 20];
        let mut total = Buffer::from_slice(&device, &values)?.map(|x| x + x)?;
        device.synchronize()?;
        let before = status_bytes("VmHWM");
        for _ in 0..100 {
            total = total.zip_map(&Buffer::from_slice(&device, &values)?, |a, b| a + b)?;
        }
        assert_eq!(total.max()?, 102.0);
        let growth = status_bytes("VmHWM") - before;
        assert!(
            growth < 200 << 20 || is_sanitized(),
            "{growth} bytes for 1.6 GB of buffers"
        );
        Ok(())
    })
}

#[test]
fn too_large_a_buffer_is_refused() -> Result<()> {
    on_device(|device| {
        assert_fails(Buffer::<u8, _>::zeros(&device, &[1 << 50]), "out of memory");
        assert_eq!(Buffer::full(&device, &[3], 2)?.sum()?, 6);
        Ok(())
    })
}

fn importing(device: &Vulkan) -> Result<Option<VulkanHost>> {
    if !device.features().has_host_import {
        crate::common::skip("the device imports no host memory");
        return Ok(None);
    }
    device.host_visible().map(Some)
}

#[test]
fn adopted_pages_are_the_hosts_own_in_any_layout() -> Result<()> {
    on_device(|device| {
        let Some(device) = importing(&device)? else {
            return Ok(());
        };
        for len in [0, 1, 5, 3000] {
            let values = Vec::from_iter(0..2 * len as i32);
            let host = Buffer::from_slice(&Cpu::new(), &values)?.into_shape(&[2, len])?;
            let address = host.host()?.as_ptr();
            let mut adopted = device.adopt(host.into_permuted(&[1, 0])?)?;
            adopted.map_in_place(|x| -x)?;
            let host = VulkanHost::release(adopted)?.into_permuted(&[1, 0])?;
            assert_eq!(host.to_vec()?, Vec::from_iter(values.iter().map(|x| -x)));
            assert!(len == 0 || host.host()?.as_ptr() == address);
        }
        assert_fails(
            VulkanHost::release(Buffer::full(&device, &[1], 0u8)?),
            "did not come from adopt",
        );
        Ok(())
    })
}

#[test]
fn adopted_pages_outlive_their_work_and_keep_their_gaps() -> Result<()> {
    on_device(|device| {
        let Some(device) = importing(&device)? else {
            return Ok(());
        };
        let (mut values, witness) = (vec![1i32; 9], Arc::new(()));
        let stepped = TensorBuilder::new(
            values[1..].as_mut_ptr().cast(),
            DeviceId::CPU,
            i32::DTYPE,
            &[4],
        );
        // SAFETY: `values` is not touched again until the tensor is gone.
        let tensor = unsafe {
            stepped
                .strides(&[2])
                .flags(Flags::IS_COPIED)
                .build(witness.clone())
        }?;
        let mut adopted = device.adopt(Buffer::<i32, _>::from_dlpack(&Cpu::new(), tensor)?)?;
        adopted.fill(7)?;
        drop(adopted);
        assert_eq!(
            (Arc::strong_count(&witness), values),
            (1, vec![1, 7, 1, 7, 1, 7, 1, 7, 1])
        );
        Ok(())
    })
}
