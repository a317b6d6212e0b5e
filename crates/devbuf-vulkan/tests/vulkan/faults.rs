//! What is missing, and what breaks.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;

use devbuf::prelude::*;
use devbuf_vulkan::Vulkan;
use devbuf_vulkan::ash::vk;

use crate::process::{forked, is_alone_after};
use crate::renderer::{FAULT, HIDES_INT64, Renderer};
use crate::{assert_fails, on_device};

#[test]
fn a_missing_loader_is_named() {
    let broken = std::env::temp_dir().join("devbuf-broken-loader");
    let broken = broken.display();
    if is_alone_after(&format!(
        "mkdir -p {broken} && : >{broken}/libvulkan.so.1 && export LD_LIBRARY_PATH={broken}"
    )) {
        assert_fails(Vulkan::new(0), "its loader is missing");
    }
}

#[test]
fn a_missing_driver_is_named() {
    if is_alone_after("export VK_DRIVER_FILES=/dev/null") {
        match Vulkan::new(0).unwrap_err().to_string() {
            message if message.contains("its loader is missing") => crate::common::skip(message),
            message => assert!(message.contains("no driver is installed"), "{message}"),
        }
    }
}

#[test]
fn a_missing_feature_is_named() -> Result<()> {
    on_device(|_| {
        let renderer = Renderer::new();
        HIDES_INT64.set(true);
        assert_fails(renderer.lend(), "lacks shaderInt64");
        assert_eq!(Arc::strong_count(&renderer), 1);
        Ok(())
    })
}

/// Fails each driver call of a small job in turn. The validation layer would report a leak.
#[test]
fn any_failed_call_is_an_error_or_is_made_up_for() -> Result<()> {
    fn job(renderer: &Arc<Renderer>) -> Result<Vec<i32>> {
        let x = Buffer::from_slice(&renderer.lend()?, &[1, 2, 3])?;
        x.map(|x| x * 2)?.to_vec()
    }
    on_device(|_| {
        let (renderer, mut errors) = (Renderer::new(), 0);
        for calls in 0.. {
            FAULT.set(Some((calls, vk::Result::ERROR_OUT_OF_HOST_MEMORY)));
            match job(&renderer) {
                Ok(values) => assert_eq!(values, [2, 4, 6]),
                Err(error) => {
                    errors += 1;
                    assert!(
                        error.to_string().to_lowercase().contains("memory"),
                        "{error}"
                    );
                }
            }
            assert_eq!(Arc::strong_count(&renderer), 1);
            if FAULT.take().is_some() {
                break;
            }
        }
        assert!(errors > 20, "{errors}");
        Ok(())
    })
}

#[test]
fn a_lost_device_fails_all_later_work_and_frees_everything() -> Result<()> {
    on_device(|_| {
        let renderer = Renderer::new();
        let gpu = renderer.lend()?;
        let mut x = Buffer::full(&gpu, &[4], 1)?;
        FAULT.set(Some((1, vk::Result::ERROR_DEVICE_LOST)));
        assert_fails(gpu.synchronize(), "DEVICE_LOST");
        assert_fails(x.to_vec(), "DEVICE_LOST");
        assert_fails(x.map_in_place(|x| x + 1), "DEVICE_LOST");
        assert_fails(x.into_dlpack(), "DEVICE_LOST");
        drop(gpu);
        assert_eq!(Arc::strong_count(&renderer), 1);
        Ok(())
    })
}

#[test]
fn a_forked_child_gets_errors_and_leaves_the_parent_working() -> Result<()> {
    if !is_alone_after("true") {
        return Ok(());
    }
    on_device(|gpu| {
        let mut x = Some(Buffer::full(&gpu, &[4], 1)?);
        forked(|| {
            assert_fails(Vulkan::new(0), "forked");
            assert_fails(Buffer::<u8, _>::zeros(&gpu, &[1]), "forked");
            let x = x.take().unwrap();
            assert_fails(x.sum(), "forked");
            assert_fails(x.to_vec(), "forked");
        });
        assert_eq!(x.unwrap().sum()?, 4);
        Ok(())
    })
}

/// Without this, a run with no messages could be a run with no validation.
#[test]
fn a_missing_barrier_stops_a_validated_process() -> Result<()> {
    on_device(|gpu| {
        if std::env::var_os("VK_LAYER_VALIDATE_SYNC").is_none() {
            crate::common::skip("synchronisation validation is off");
        } else if std::env::var_os("DEVBUF_TEST_CHILD").is_some() {
            let x = Buffer::<u8, _>::zeros(&gpu, &[4])?;
            let (device, buffer) = (gpu.raw_device(), Vulkan::raw_buffer(&x).0);
            // SAFETY: these commands are never submitted.
            unsafe {
                let pool = device
                    .create_command_pool(&Default::default(), None)
                    .unwrap();
                let one = vk::CommandBufferAllocateInfo::default()
                    .command_pool(pool)
                    .command_buffer_count(1);
                let commands = device.allocate_command_buffers(&one).unwrap()[0];
                device
                    .begin_command_buffer(commands, &Default::default())
                    .unwrap();
                (0..2).for_each(|value| device.cmd_fill_buffer(commands, buffer, 0, 4, value));
            }
        } else {
            let name = std::thread::current().name().unwrap().to_owned();
            let mut child = Command::new(std::env::current_exe().unwrap());
            let child = child
                .args(["--exact", &name])
                .env("DEVBUF_TEST_CHILD", "1")
                .output()
                .unwrap();
            assert_eq!(child.status.signal(), Some(libc::SIGTRAP));
            assert!(String::from_utf8_lossy(&child.stdout).contains("WRITE_AFTER_WRITE"));
        }
        Ok(())
    })
}

#[test]
fn a_forgotten_borrow_keeps_no_memory_and_no_context() -> Result<()> {
    on_device(|_| {
        let renderer = Renderer::new();
        std::mem::forget(Buffer::full(&renderer.lend()?, &[4], 1)?.as_dl_tensor()?);
        assert_eq!(Arc::strong_count(&renderer), 1);
        Ok(())
    })
}
