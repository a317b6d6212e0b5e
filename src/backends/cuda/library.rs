//! The code that a context keeps loaded.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{CUfunction, CUfunction_attribute, CUjit_option, CUmodule};

use super::driver::{self, PROCESS, Status};
use super::embedded;
use super::handle::Handle;
use super::info::DeviceInfo;
use super::lock::Lock;
use super::nvrtc::Compiler;
use crate::device::{DeviceId, DeviceType};
use crate::error::{Error, Result};
use crate::gpu::ir::Kernel;
use crate::gpu::{Cache, Dialect};

pub(super) struct Library {
    context: Handle,
    gpu: DeviceId,
    /// As 80 for `sm_80`.
    architecture: i32,
    embedded: OnceLock<Arc<Loaded>>,
    modules: Cache,
    pub(super) functions: Cache,
    /// The driver has refused this compiler's machine code, so making more is wasted time.
    needs_ptx: AtomicBool,
}

impl Library {
    pub(super) fn new(context: Handle, info: &DeviceInfo) -> Self {
        let (major, minor) = info.compute_capability;
        Self {
            context,
            gpu: DeviceId::new(DeviceType::CUDA, info.ordinal as i32),
            architecture: (major * 10 + minor) as i32,
            embedded: OnceLock::new(),
            modules: Cache::default(),
            functions: Cache::default(),
            needs_ptx: AtomicBool::new(false),
        }
    }

    /// Needs no NVRTC if the kernel is one of those for copies and fills.
    pub(super) fn compile(&self, kernel: &Kernel) -> Result<Function> {
        match embedded::name_of(kernel) {
            Some(name) => self.embedded()?.function(&name),
            None => self
                .build(&Dialect::Cuda.print(kernel))?
                .function(Dialect::ENTRY),
        }
    }

    fn embedded(&self) -> Result<&Arc<Loaded>> {
        if let Some(module) = self.embedded.get() {
            return Ok(module);
        }
        let module = Loaded::new(self, embedded::PTX.as_bytes())?;
        Ok(self.embedded.get_or_init(|| module))
    }

    /// A caller's source, which is built only on a miss.
    pub(super) fn module(&self, source: &str) -> Result<Arc<Loaded>> {
        PROCESS.check()?;
        self.modules.get_or_build(source, "", || self.build(source))
    }

    /// Prefers machine code: a driver takes that from any compiler of its major
    /// version, but takes no PTX that is newer than itself.
    fn build(&self, source: &str) -> Result<Arc<Loaded>> {
        let own = self.architecture;
        let (compiler, nearest) = Compiler::for_architecture(own)?;
        if nearest != own || self.needs_ptx.load(Ordering::Relaxed) {
            return Loaded::new(
                self,
                compiler
                    .compile(source, &format!("compute_{nearest}"))?
                    .ptx()?
                    .as_bytes(),
            );
        }
        let program = compiler.compile(source, &format!("sm_{own}"))?;
        match Loaded::new(self, &program.cubin()?) {
            Err(Error::Compile { .. }) => {
                let module = Loaded::new(self, program.ptx()?.as_bytes())?;
                self.needs_ptx.store(true, Ordering::Relaxed);
                Ok(module)
            }
            outcome => outcome,
        }
    }
}

/// A `CUmodule`. Its holder keeps the context alive, or is that context.
pub(super) struct Loaded {
    raw: CUmodule,
    context: Handle,
}

// SAFETY: the driver lets any number of threads use a module.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Loaded {
    /// `image` is PTX or a whole binary: the driver is not told its length.
    pub(super) fn new(library: &Library, image: &[u8]) -> Result<Arc<Self>> {
        // The copy aligns a binary's headers and ends PTX with a NUL.
        let mut aligned = vec![0u64; image.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut aligned)[..image.len()].copy_from_slice(image);
        let mut log = vec![0u8; 8192];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values: [*mut c_void; 2] = [
            log.as_mut_ptr().cast(),
            ptr::without_provenance_mut(log.len() - 1),
        ];
        let _bound = library.context.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the image is terminated, and the options describe a writable log.
        let status = unsafe {
            driver::cuModuleLoadDataEx(
                &mut raw,
                aligned.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        let advice = match status.code {
            Status::INVALID_IMAGE | Status::INVALID_PTX | Status::NO_BINARY_FOR_GPU => "",
            Status::UNSUPPORTED_PTX_VERSION => {
                "; update the driver, or compile with an older toolkit"
            }
            _ => {
                status.check("load a CUDA module")?;
                return Ok(Arc::new(Self {
                    raw,
                    context: library.context,
                }));
            }
        };
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        let report = format!("{}{advice}\n{log}", status.describe());
        Err(Error::compile(library.gpu, report.trim_end()))
    }

    pub(super) fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        let unknown = || {
            let expected = "the name of an `extern \"C\" __global__` function";
            Error::invalid(
                "find a kernel",
                format_args!("the module has no {name:?}"),
                expected,
            )
        };
        let symbol = CString::new(name).map_err(|_| unknown())?;
        let _bound = self.context.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, the module is alive, and the name ends in NUL.
        let status = unsafe { driver::cuModuleGetFunction(&mut raw, self.raw, symbol.as_ptr()) };
        if status.code == Status::NOT_FOUND {
            return Err(unknown());
        }
        status.check("find a kernel")?;
        let mut static_shared_bytes = 0;
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        // SAFETY: the function is alive, and the output is writable.
        unsafe { driver::cuFuncGetAttribute(&mut static_shared_bytes, attribute, raw) }
            .check("describe a kernel")?;
        Ok(Function {
            raw,
            static_shared_bytes,
            name: name.to_owned(),
            parameters: parameter_sizes(raw)?,
            module: Arc::clone(self),
        })
    }
}

/// The size of each parameter, if the driver can tell, which it can from CUDA 12.4 on.
fn parameter_sizes(function: CUfunction) -> Result<Option<Vec<usize>>> {
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is alive, and the outputs are writable.
        let status =
            unsafe { driver::cuFuncGetParamInfo(function, sizes.len(), &mut offset, &mut size) };
        match status.code {
            Status::MISSING | Status::NOT_SUPPORTED | Status::CALL_REQUIRES_NEWER_DRIVER => {
                return Ok(None);
            }
            Status::INVALID_VALUE => return Ok(Some(sizes)),
            _ => status.check("describe a kernel")?,
        }
        sizes.push(size);
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.context.release(|| {
            // Launches are not tracked, and the driver does not promise to wait for them.
            // Where that cannot be done, as during a graph capture, the module stays loaded.
            if (0..2).any(|_| self.context.synchronize().is_ok()) {
                // SAFETY: the module is ours, and none of its kernels is running.
                let _ = unsafe { driver::cuModuleUnload(self.raw) };
            }
        });
    }
}

/// A `CUfunction`, which keeps its module loaded.
pub(super) struct Function {
    pub(super) raw: CUfunction,
    pub(super) name: String,
    pub(super) parameters: Option<Vec<usize>>,
    static_shared_bytes: i32,
    module: Arc<Loaded>,
}

// SAFETY: the driver lets any number of threads use a function.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// Runs `launch` while the function may have `bytes` of dynamic shared memory.
    pub(super) fn with_shared_memory(
        &self,
        bytes: i32,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        /// More than this, static memory included, has to be asked for.
        const WITHOUT_ASKING: i32 = 48 << 10;
        // The limit belongs to the `CUfunction`, which other threads may hold too.
        static SETTING: Lock<()> = Lock::new(());
        if bytes <= WITHOUT_ASKING - self.static_shared_bytes {
            return launch();
        }
        let (_setting, _bound) = (SETTING.lock()?, self.module.context.bind()?);
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is alive.
        unsafe { driver::cuFuncSetAttribute(self.raw, limit, bytes) }
            .check("give a kernel that much shared memory")?;
        launch()
    }
}
