//! What only the OpenCL backend has. The tests that every device passes are in `tests/devices`.

#![cfg(feature = "opencl")]

#[path = "../common/mod.rs"]
mod common;

use devbuf::conformance;
use devbuf::opencl::{Granularity, OpenCl, OpenClSvm};

#[test]
fn memory_objects_conform() {
    let Some(device) = common::or_skip(OpenCl::new(0)) else {
        return;
    };
    conformance::buffers(&device);
    conformance::host_access(&device);
    conformance::dlpack(&device);
}

#[test]
fn svm_conforms() {
    let Some(device) = common::or_skip(OpenClSvm::new(0)) else {
        return;
    };
    for device in [device.clone().with_granularity(Granularity::Coarse).unwrap(), device] {
        conformance::buffers(&device);
        conformance::host_access(&device);
        conformance::dlpack(&device);
    }
}
