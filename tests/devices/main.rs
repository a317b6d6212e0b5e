//! The conformance suite, unchanged, on every shipped device.

#[path = "../common/mod.rs"]
mod common;

use devbuf::prelude::*;

macro_rules! suite {
    ($name:ident, $device:expr, $($part:ident),+) => {
        mod $name {
            use super::*;

            $(
                #[test]
                fn $part() {
                    if let Some(device) = common::or_skip($device) {
                        devbuf::conformance::$part(&device);
                    }
                }
            )+
        }
    };
}

suite!(cpu, Ok(Cpu::new()), buffers, host_access, dlpack);
