//! Devices with and without what is optional.

use devbuf::compute::kernel::trace;
use devbuf::kernel::{Atomic, kernel};
use devbuf::prelude::*;
use devbuf::{conformance, ops};
use devbuf_vulkan::{Features, Vulkan};

use crate::{assert_fails, on_device};

#[kernel]
fn tally(total: &[Atomic<u64>], x: u64) {
    total[0].add(x);
}

fn shuffles(device: &Vulkan) -> Result<bool> {
    let ones = Buffer::full(device, &[5000], 1i32)?;
    let (sum, kernels) = trace(|| ones.sum());
    assert_eq!(sum?, 5000);
    Ok(kernels[0].source().contains("OpGroupNonUniformShuffle"))
}

#[test]
fn a_device_with_nothing_optional_conforms_and_names_what_it_lacks() -> Result<()> {
    on_device(|full| {
        let bare = Vulkan::with_features(0, Features::default())?;
        assert_eq!(bare.features(), Features::default());
        assert!(!full.is_software() || !format!("{:?}", full.features()).contains("false"));
        conformance::buffers(&bare);
        conformance::dlpack(&bare);
        conformance::compute(&bare);
        conformance::maths(&bare);
        conformance::numbers(&bare);
        conformance::kernels(&bare);
        conformance::ops(&bare);
        assert_eq!(
            (shuffles(&full)?, shuffles(&bare)?),
            (full.features().has_subgroups, false)
        );

        let doubles = Buffer::from_slice(&bare, &[2.0f64, 1.0])?;
        assert_eq!(doubles.view().reverse(0)?.to_vec()?, [1.0, 2.0]);
        assert_fails(ops::sum(&doubles, &[0]), "f64");
        assert_fails(tally(&mut Buffer::zeros(&bare, &[1])?, 1u64), "64 bits");
        let on_host = Buffer::from_slice(&Cpu::new(), &[1u8])?;
        let (on_host, error) = bare
            .host_visible()?
            .adopt(on_host)
            .unwrap_err()
            .into_parts();
        assert_fails(Err::<(), _>(error), "VK_EXT_external_memory_host");
        assert_eq!(on_host.to_vec()?, [1]);
        Ok(())
    })
}

#[test]
fn host_visible_memory_computes_too() -> Result<()> {
    on_device(|device| {
        let device = device.host_visible()?;
        conformance::compute(&device);
        conformance::kernels(&device);
        Ok(())
    })
}

/// A group on lavapipe is otherwise one subgroup.
#[test]
fn groups_of_several_subgroups_conform() -> Result<()> {
    if !crate::process::is_alone_after("export LP_NATIVE_VECTOR_WIDTH=128") {
        return Ok(());
    }
    on_device(|device| {
        conformance::compute(&device);
        conformance::kernels(&device);
        conformance::ops(&device);
        Ok(())
    })
}
