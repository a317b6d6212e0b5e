//! What holds for every device, written once and run unchanged on each shipped one.

mod churn;
#[path = "../common/mod.rs"]
mod common;
mod generic;

use devbuf::conformance::{buffers, dlpack, host_access};
use devbuf::prelude::*;
use devbuf_vulkan::{Vulkan, VulkanHost};
use generic::*;

macro_rules! suite {
    ($name:ident, $device:expr $(, $extra:ident)?) => {
        suite!(@ $name, $device, buffers, dlpack, the_fixed_names_work,
            run_time_buffers_move_and_round_trip, buffers_outlive_their_device,
            a_round_trip_gives_the_storage_back, eight_threads_share_a_device $(, $extra)?);
    };
    (@ $name:ident, $device:expr, $($test:ident),+) => {
        mod $name {
            use super::*;

            $(
                #[test]
                fn $test() -> impl std::process::Termination {
                    common::or_skip($device).map_or(std::process::ExitCode::SUCCESS, |device| {
                        std::process::Termination::report(super::$test(&device))
                    })
                }
            )+
        }
    };
}

suite!(cpu, Result::<_>::Ok(Cpu::new()), host_access);
suite!(vulkan, devbuf::register::<Vulkan>().and(Vulkan::new(0)));
suite!(vulkan_host, VulkanHost::new(0), host_access);
#[cfg(feature = "opencl")]
suite!(opencl, OpenCl::new(0), host_access);
#[cfg(feature = "opencl")]
suite!(opencl_svm, OpenClSvm::new(0), host_access);
#[cfg(feature = "cuda")]
suite!(cuda, Cuda::new(0));
#[cfg(feature = "cuda")]
suite!(cuda_pinned, CudaPinned::new(0), host_access);
#[cfg(feature = "cuda")]
suite!(cuda_managed, CudaManaged::new(0), host_access);

#[cfg(all(feature = "cuda", feature = "opencl"))]
#[test]
fn a_buffer_moves_between_every_two_devices() -> Result<()> {
    let open = || -> Result<Vec<AnyDevice>> {
        let named = ["cpu", "CUDA", "cuda_pinned", "cuda_managed:0", "OpenCL:0"];
        named
            .map(str::parse)
            .into_iter()
            .chain([OpenClSvm::new(0).map(Into::into)])
            .collect()
    };
    let Some(devices) = common::or_skip(open()) else {
        return Ok(());
    };
    let start = AnyBuffer::from(Buffer::from_slice(&Cpu::new(), &[1u16, 2, 3])?);
    for (from, to) in devices
        .iter()
        .flat_map(|from| devices.iter().map(move |to| (from, to)))
    {
        let moved = start.to_device(from)?.to_device(to)?;
        assert_eq!(moved.device(), to.id());
        assert_eq!(
            moved
                .to_device(&devices[0])?
                .downcast::<u16, Cpu>()?
                .to_vec()?,
            [1, 2, 3]
        );
    }

    let host = Buffer::from_slice(&Cuda::new(0)?, &[1.0f32])?.to_device(&Cpu::new())?;
    let adopted: Buffer<f32, OpenCl> = OpenCl::new(0)?.adopt(host)?;
    assert_eq!(adopted.to_vec()?, [1.0]);
    Ok(())
}

#[test]
fn each_device_present_has_a_name_that_finds_it_and_a_visitor_gets_its_type() -> Result<()> {
    use devbuf::dynamic::{DeviceVisitor, Devices};

    struct TypeName;

    impl DeviceVisitor for TypeName {
        type Output = &'static str;

        fn visit<D: Backend>(self, _: &D) -> &'static str {
            std::any::type_name::<D>().rsplit("::").next().unwrap()
        }
    }

    devbuf_vulkan::register()?;
    let present = AnyDevice::available();
    let type_of =
        |device: &AnyDevice| device.visit_among::<(Devices, Vulkan, VulkanHost), _>(TypeName);
    for device in &present {
        let name = device.to_string();
        let found = type_of(&name.to_uppercase().parse()?)?;
        assert_eq!(found, type_of(device)?);
        assert!(
            name.replace('_', "").starts_with(&found.to_lowercase()),
            "{name} is {found}"
        );
        assert_eq!(device.visit(TypeName).is_ok(), !name.starts_with("vulkan"));
    }
    // A driver that runs on the CPU never beats the CPU's own code.
    let auto = "auto".parse::<AnyDevice>()?.to_string();
    match (
        present.iter().any(|device| device.to_string() == "cuda:0"),
        Vulkan::new(0),
    ) {
        (true, _) => assert_eq!(auto, "cuda:0"),
        (false, Ok(vulkan)) if vulkan.is_software() => assert!(!auto.starts_with("vulkan")),
        _ => assert!(present.iter().any(|device| device.to_string() == auto)),
    }
    let unknown = "abacus".parse::<AnyDevice>().unwrap_err().to_string();
    assert!(
        unknown.contains("auto") && unknown.contains("vulkan_host"),
        "{unknown}"
    );
    Ok(())
}
