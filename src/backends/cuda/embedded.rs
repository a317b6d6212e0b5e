//! The copy and fill kernels as PTX, so that those need no NVRTC.
//!
//! After a change to them or to the printer, run
//! `DEVBUF_BLESS=1 scripts/with-tools cargo test --lib embedded`.

use std::sync::LazyLock;

use crate::gpu::ir::Kernel;
use crate::gpu::{Processor, Profile, strided};

pub(super) const PTX: &str = include_str!("embedded.ptx");

static KERNELS: LazyLock<Vec<Kernel>> = LazyLock::new(|| strided::kernels(profile(1)));

/// Nothing that shapes a kernel differs between GPUs, so one PTX serves them all.
pub(super) fn profile(multiprocessors: usize) -> Profile {
    Profile {
        subgroup_size: 32,
        has_fma: true,
        has_f64: true,
        has_64_bit_atomics: true,
        ..Profile::new(Processor::Gpu, multiprocessors, 1024)
    }
}

/// What [`PTX`] calls this kernel, if it has it.
pub(super) fn name_of(kernel: &Kernel) -> Option<String> {
    let position = KERNELS.iter().position(|own| own == kernel)?;
    Some(format!("strided_{position}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Result;
    use crate::cuda::Compiler;
    use crate::gpu::Dialect;

    fn compiler() -> Option<Compiler> {
        crate::common::or_skip(Compiler::new())
    }

    fn source() -> String {
        let sources = KERNELS.iter().map(|kernel| {
            let name = name_of(kernel).unwrap();
            let source = Dialect::Cuda.print(kernel).replace(Dialect::ENTRY, &name);
            format!("namespace {name}_scope {{\n{source}}}\n")
        });
        sources.collect()
    }

    /// Marks PTX as being for drivers from CUDA 11.0 on and GPUs from Maxwell on. A new
    /// compiler cannot be asked for those, but these kernels use nothing that is newer.
    fn for_old_drivers(ptx: &str) -> String {
        let lines = ptx.lines().filter(|line| !line.trim().is_empty());
        let lines = lines.map(|line| match line.split(' ').next() {
            Some(".version") => ".version 7.0",
            Some(".target") => ".target sm_52",
            _ => line,
        });
        lines.flat_map(|line| [line, "\n"]).collect()
    }

    fn release(ptx: &str) -> Option<&str> {
        ptx.lines().find(|line| line.contains(", release "))
    }

    #[test]
    fn the_ptx_is_what_the_kernels_compile_to() -> Result<()> {
        let Some(compiler) = compiler() else {
            return Ok(());
        };
        let fresh = for_old_drivers(&compiler.ptx(&source(), (7, 5))?);
        if std::env::var_os("DEVBUF_BLESS").is_some() {
            std::fs::write("src/backends/cuda/embedded.ptx", fresh).unwrap();
        } else if release(&fresh) != release(PTX) {
            let is_stand_in = std::env::var_os("DEVBUF_CUDA_STAND_IN").is_some();
            assert!(!is_stand_in, "the test tools have another release of NVRTC");
            eprintln!("skipped: the embedded PTX is from another release of NVRTC");
        } else {
            assert!(
                fresh == PTX,
                "embedded.ptx is out of date: embedded.rs says how to make it"
            );
        }
        Ok(())
    }

    #[test]
    fn the_kernels_compile_to_machine_code() -> Result<()> {
        let Some(compiler) = compiler() else {
            return Ok(());
        };
        for capability in [(7, 5), (9, 0)] {
            assert!(
                compiler
                    .cubin(&source(), capability)?
                    .starts_with(b"\x7fELF")
            );
        }
        Ok(())
    }

    #[test]
    fn no_kernel_copies_its_arguments_to_local_memory() {
        assert_eq!(PTX.matches(".entry ").count(), KERNELS.len());
        assert!(!PTX.contains(".local"));
    }
}
