//! Compiles C against the upstream `dlpack.h`, whose folder `DEVBUF_DLPACK_INCLUDE` names.

#![cfg(unix)]

#[path = "../../../tests/common/mod.rs"]
mod common;

use std::mem::offset_of;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use devbuf::DTypeCode;
use devbuf::dlpack::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use devbuf::dlpack::{Flags, Version};
use devbuf::prelude::*;

fn compiler() -> Option<Command> {
    let Some(include) = env::var_os("DEVBUF_DLPACK_INCLUDE") else {
        common::skip("DEVBUF_DLPACK_INCLUDE is not set; run it under scripts/with-tools");
        return None;
    };
    let mut compiler = Command::new("cc");
    compiler
        .args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-I"])
        .arg(include);
    Some(compiler)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_c_program_produces_and_consumes_tensors() {
    let Some(mut compiler) = compiler() else {
        return;
    };
    let this_test = env::current_exe().unwrap();
    let libraries = this_test.parent().unwrap().display();
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-example");
    compiler
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/main.c"))
        .arg("-o")
        .arg(&program);
    output_of(compiler.args([
        format!("-L{libraries}"),
        format!("-Wl,-rpath,{libraries}"),
        "-ldevbuf_c_example".into(),
    ]));
    assert_eq!(output_of(&mut Command::new(program)), "exchanged\n");
}

#[test]
fn layouts_and_constants_match_the_header() {
    let Some(mut compiler) = compiler() else {
        return;
    };
    let mut source = String::from("#include <dlpack/dlpack.h>\n");
    let mut equal =
        |c: &str, rust: usize| source += &format!("_Static_assert({c} == {rust}, \"{c}\");\n");
    macro_rules! layout {
        ($name:ident: $($field:ident)+) => {
            equal(concat!("sizeof(", stringify!($name), ")"), size_of::<$name>());
            equal(concat!("_Alignof(", stringify!($name), ")"), align_of::<$name>());
            $(equal(concat!("offsetof(", stringify!($name, $field), ")"), offset_of!($name, $field));)+
        };
    }
    macro_rules! constants {
        ($owner:ident: $($rust:ident $c:ident,)+) => { $(equal(stringify!($c), $owner::$rust.0 as usize);)+ };
    }
    layout!(DLTensor: data device ndim dtype shape strides byte_offset);
    layout!(DLManagedTensor: dl_tensor manager_ctx deleter);
    layout!(DLManagedTensorVersioned: version manager_ctx deleter flags dl_tensor);
    constants!(Flags: READ_ONLY DLPACK_FLAG_BITMASK_READ_ONLY, IS_COPIED DLPACK_FLAG_BITMASK_IS_COPIED,
        IS_SUBBYTE_TYPE_PADDED DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED,);
    constants!(DeviceType: CPU kDLCPU, CUDA kDLCUDA, CUDA_PINNED kDLCUDAHost, OPENCL kDLOpenCL,
        VULKAN kDLVulkan, METAL kDLMetal, VPI kDLVPI, ROCM kDLROCM, ROCM_PINNED kDLROCMHost,
        EXTENSION kDLExtDev, CUDA_MANAGED kDLCUDAManaged, ONEAPI kDLOneAPI, WEBGPU kDLWebGPU,
        HEXAGON kDLHexagon, MAIA kDLMAIA, TRAINIUM kDLTrn, TPU kDLTPU, TPU_PINNED kDLTPUHost,
        ASCEND kDLAscend,);
    constants!(DTypeCode: INT kDLInt, UINT kDLUInt, FLOAT kDLFloat, OPAQUE_HANDLE kDLOpaqueHandle,
        BFLOAT kDLBfloat, COMPLEX kDLComplex, BOOL kDLBool, FLOAT8_E3M4 kDLFloat8_e3m4,
        FLOAT8_E4M3 kDLFloat8_e4m3, FLOAT8_E4M3B11FNUZ kDLFloat8_e4m3b11fnuz,
        FLOAT8_E4M3FN kDLFloat8_e4m3fn, FLOAT8_E4M3FNUZ kDLFloat8_e4m3fnuz, FLOAT8_E5M2 kDLFloat8_e5m2,
        FLOAT8_E5M2FNUZ kDLFloat8_e5m2fnuz, FLOAT8_E8M0FNU kDLFloat8_e8m0fnu,
        FLOAT6_E2M3FN kDLFloat6_e2m3fn, FLOAT6_E3M2FN kDLFloat6_e3m2fn,
        FLOAT4_E2M1FN kDLFloat4_e2m1fn, BCOMPLEX kDLBcomplex,);
    equal("DLPACK_MAJOR_VERSION", Version::CURRENT.major as usize);

    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("layouts.c");
    fs::write(&file, source).unwrap();
    output_of(compiler.arg("-fsyntax-only").arg(file));
}
