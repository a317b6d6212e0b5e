//! Listing and choosing devices, and what is said when there are none.

use devbuf::conformance;
use devbuf::opencl::Granularity;
use devbuf::prelude::*;

use crate::support::*;

#[test]
fn devices_are_listed_by_ordinal_with_gpus_first() -> Result<()> {
    let devices = require!(OpenCl::devices());
    assert!(devices.is_sorted_by_key(|info| info.kind));
    for (ordinal, info) in devices.iter().enumerate() {
        let device = OpenCl::new(ordinal)?;
        assert_eq!((device.info(), info.ordinal), (info, ordinal));
        assert_eq!(device.id().to_string(), format!("opencl:{ordinal}"));
        let native = opencl3::device::Device::new(device.raw_device());
        assert_eq!(info.name, native.name().unwrap().trim());
        assert_eq!(device.is_unified(), native.host_unified_memory().unwrap());
        assert_eq!(
            OpenClSvm::new(ordinal).ok().map(|svm| svm.granularity()),
            info.svm
        );
    }
    Ok(())
}

#[test]
fn an_absent_ordinal_names_the_devices_that_exist() -> Result<()> {
    let devices = require!(OpenCl::devices());
    for ordinal in [devices.len(), usize::MAX] {
        let error = assert_fails(OpenCl::new(ordinal), &devices[0].name);
        assert!(matches!(error, Error::Unavailable { .. }));
    }
    Ok(())
}

#[test]
fn values_for_one_ordinal_share_a_context() -> Result<()> {
    let (first, second) = (require!(OpenCl::new(0)), OpenCl::new(0)?);
    let mut target = Buffer::zeros(&second, &[3])?;
    target.copy_from(&counting(&first, 3)?)?;
    assert_eq!(target.to_vec()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn another_context_needs_a_transfer() -> Result<()> {
    let (source, mut target) = (
        counting(&require!(private()), 3)?,
        Buffer::zeros(&OpenCl::new(0)?, &[3])?,
    );
    assert!(matches!(
        target.copy_from(&source),
        Err(Error::Mismatch { .. })
    ));
    target.transfer_from(&source)?;
    assert_eq!(target.to_vec()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn coarse_svm_conforms() -> Result<()> {
    let device = require!(coarse());
    assert_eq!(device.granularity(), Granularity::Coarse);
    conformance::buffers(&device);
    conformance::host_access(&device);
    conformance::dlpack(&device);
    Ok(())
}

#[test]
fn an_oversized_request_is_out_of_memory() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let shape = [device.info().max_allocation_bytes + 1];
    assert!(matches!(
        Buffer::<u8, _>::zeros(&device, &shape),
        Err(Error::OutOfMemory { .. })
    ));
    let svm = require!(OpenClSvm::new(0));
    assert!(matches!(
        Buffer::<u8, _>::zeros(&svm, &shape),
        Err(Error::OutOfMemory { .. })
    ));
    Ok(())
}

#[cfg(target_os = "linux")]
mod missing {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::*;

    fn folder(name: &str) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    fn assert_unavailable(advice: &str) {
        assert!(matches!(
            assert_fails(OpenCl::new(0), advice),
            Error::Unavailable { .. }
        ));
        assert_fails(OpenCl::devices(), advice);
        assert_fails(OpenClSvm::new(0), advice);
    }

    #[test]
    fn no_loader_says_what_to_install() {
        if is_child() {
            return assert_unavailable("ocl-icd-libopencl1");
        }
        // An empty file in front of the real library fails to load, as a missing one does.
        let folder = folder("no-opencl-loader");
        fs::write(folder.join("libOpenCL.so.1"), "").unwrap();
        let nowhere = folder.join("absent");
        let variables = [
            ("LD_LIBRARY_PATH", folder.as_ref()),
            ("OPENCL_DYLIB_PATH", nowhere.as_ref()),
        ];
        rerun(&["no_loader_says_what_to_install"], &variables);
    }

    #[test]
    fn no_platform_says_what_to_install() -> Result<()> {
        if is_child() {
            assert_unavailable("no platform; install");
            assert_unavailable("pocl-opencl-icd");
            return Ok(());
        }
        require!(OpenCl::new(0));
        let folder = folder("no-opencl-vendors");
        let variables = [
            ("OCL_ICD_VENDORS", folder.as_ref()),
            ("OCL_ICD_FILENAMES", "".as_ref()),
        ];
        rerun(&["no_platform_says_what_to_install"], &variables);
        Ok(())
    }
}
