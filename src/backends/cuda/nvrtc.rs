//! NVIDIA's run-time compiler, found when it is first needed.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::OnceLock;

use cudarc::nvrtc::sys::nvrtcProgram;
use libloading::Library;

use super::driver::{self, PROCESS};
use super::toolkit;
use crate::error::{Error, Result};

/// The library's names, newest first, with the major version of CUDA that each is from.
const LIBRARIES: &[(i32, &str)] = if cfg!(windows) {
    &[
        (13, "nvrtc64_130_0.dll"),
        (12, "nvrtc64_120_0.dll"),
        (11, "nvrtc64_112_0.dll"),
    ]
} else {
    &[
        (13, "libnvrtc.so.13"),
        (12, "libnvrtc.so.12"),
        (11, "libnvrtc.so.11.2"),
        (i32::MAX, "libnvrtc.so"),
    ]
};

type GetSize = unsafe extern "C" fn(nvrtcProgram, *mut usize) -> i32;
type GetBytes = unsafe extern "C" fn(nvrtcProgram, *mut u8) -> i32;
type Strings = *const *const c_char;

#[derive(Debug)]
struct Nvrtc {
    create: unsafe extern "C" fn(
        *mut nvrtcProgram,
        *const c_char,
        *const c_char,
        i32,
        Strings,
        Strings,
    ) -> i32,
    destroy: unsafe extern "C" fn(*mut nvrtcProgram) -> i32,
    compile: unsafe extern "C" fn(nvrtcProgram, i32, Strings) -> i32,
    describe: unsafe extern "C" fn(i32) -> *const c_char,
    log: (GetSize, GetBytes),
    ptx: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
    version: (u32, u32),
    /// As 80 for `sm_80`.
    architectures: Vec<i32>,
    _library: Library,
    /// NVRTC opens this by name alone, so outside the library path it has to be loaded already.
    builtins: OnceLock<Library>,
}

/// The libraries that are installed, best first. Each is loaded only when it is reached,
/// and one that is missing is looked for again the next time.
fn installed() -> impl Iterator<Item = &'static Nvrtc> {
    static LOADED: [OnceLock<Nvrtc>; LIBRARIES.len()] =
        [const { OnceLock::new() }; LIBRARIES.len()];
    // A driver cannot load what a compiler of a later major version makes.
    let newest = driver::version().map_or(i32::MAX, |version| version / 1000);
    let mut candidates: Vec<_> = LIBRARIES.iter().zip(&LOADED).collect();
    candidates.sort_by_key(|&(&(major, _), _)| major > newest);
    candidates.into_iter().filter_map(|(&(_, name), loaded)| {
        if loaded.get().is_none() {
            // SAFETY: a library of one of these names is NVIDIA's.
            let _ = loaded.set(Nvrtc::new(unsafe { toolkit::load(name) }?)?);
        }
        loaded.get()
    })
}

fn missing() -> Error {
    let names: Vec<_> = LIBRARIES.iter().map(|&(_, name)| name).collect();
    let reason = format!(
        "none of {} could be loaded; install the nvidia-cuda-nvrtc wheel in this Python \
         environment, or the CUDA toolkit, or put its folder on the library path",
        names.join(", ")
    );
    Error::unavailable("NVRTC, the CUDA compiler library,", reason)
}

impl Nvrtc {
    fn new(library: Library) -> Option<Self> {
        macro_rules! symbol {
            ($name:literal) => {
                // SAFETY: each use has the signature that `nvrtc.h` gives the symbol.
                *unsafe { library.get($name) }.ok()?
            };
        }
        let version: unsafe extern "C" fn(*mut u32, *mut u32) -> i32 = symbol!("nvrtcVersion");
        let count: unsafe extern "C" fn(*mut i32) -> i32 = symbol!("nvrtcGetNumSupportedArchs");
        let list: unsafe extern "C" fn(*mut i32) -> i32 = symbol!("nvrtcGetSupportedArchs");
        let (mut major, mut minor, mut len) = (0, 0, 0);
        // SAFETY: the outputs are writable.
        (unsafe { version(&mut major, &mut minor) | count(&mut len) } == 0).then_some(())?;
        let mut architectures = vec![0; len as usize];
        // SAFETY: the vector has the length that the library asked for.
        (unsafe { list(architectures.as_mut_ptr()) } == 0).then_some(())?;
        Some(Self {
            create: symbol!("nvrtcCreateProgram"),
            destroy: symbol!("nvrtcDestroyProgram"),
            compile: symbol!("nvrtcCompileProgram"),
            describe: symbol!("nvrtcGetErrorString"),
            log: (
                symbol!("nvrtcGetProgramLogSize"),
                symbol!("nvrtcGetProgramLog"),
            ),
            ptx: (symbol!("nvrtcGetPTXSize"), symbol!("nvrtcGetPTX")),
            cubin: (symbol!("nvrtcGetCUBINSize"), symbol!("nvrtcGetCUBIN")),
            version: (major, minor),
            architectures,
            _library: library,
            builtins: OnceLock::new(),
        })
    }

    /// If they are not found, NVRTC may still know where they are, or else says that they are missing.
    fn load_builtins(&self) {
        if self.builtins.get().is_some() {
            return;
        }
        let (major, minor) = self.version;
        let name = match cfg!(windows) {
            true => format!("nvrtc-builtins64_{major}{minor}.dll"),
            false => format!("libnvrtc-builtins.so.{major}.{minor}"),
        };
        // SAFETY: a library of this name is NVIDIA's.
        if let Some(builtins) = unsafe { toolkit::load(&name) } {
            let _ = self.builtins.set(builtins);
        }
    }

    fn check(&self, code: i32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the library has a static string for every code, known or not.
        let message = unsafe { CStr::from_ptr((self.describe)(code)) };
        Err(Error::driver("run NVRTC", code, message.to_string_lossy()))
    }
}

/// A compiled translation unit.
pub(super) struct Program {
    raw: nvrtcProgram,
    nvrtc: &'static Nvrtc,
}

impl Program {
    fn fetch(&self, (get_size, get_bytes): (GetSize, GetBytes)) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and `size` is writable.
        self.nvrtc.check(unsafe { get_size(self.raw, &mut size) })?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: the vector has the size that the library asked for.
            let code = unsafe { get_bytes(self.raw, bytes.as_mut_ptr()) };
            self.nvrtc.check(code)?;
        }
        Ok(bytes)
    }

    fn text(&self, getters: (GetSize, GetBytes)) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.fetch(getters)?)
            .trim_end_matches('\0')
            .to_owned())
    }

    pub(super) fn ptx(&self) -> Result<String> {
        self.text(self.nvrtc.ptx)
    }

    pub(super) fn cubin(&self) -> Result<Vec<u8>> {
        self.fetch(self.nvrtc.cubin)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours.
        unsafe { (self.nvrtc.destroy)(&mut self.raw) };
    }
}

/// NVRTC with options of your choice. It needs no GPU and no driver.
///
/// [`Cuda::compile`](super::Cuda::compile) is the short way. Use this to pass
/// options or to compile ahead of time, and then [`Cuda::load_ptx`](super::Cuda::load_ptx).
///
/// ```no_run
/// use devbuf::cuda::Compiler;
///
/// let source = r#"extern "C" __global__ void set(float *x) { *x = VALUE; }"#;
/// let cubin = Compiler::new()?.option("-DVALUE=2").cubin(source, (8, 0))?;
/// # Ok::<(), devbuf::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Compiler {
    nvrtc: &'static Nvrtc,
    options: Vec<String>,
}

impl Compiler {
    /// Finds the library: on the library path, in NVIDIA's wheel, or in a toolkit.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Compiler, prelude::*};
    /// assert!(Compiler::new()?.ptx("not C++", (8, 0)).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unavailable`] if it is in none of those.
    pub fn new() -> Result<Self> {
        PROCESS.check()?;
        Ok(Self {
            nvrtc: installed().next().ok_or_else(missing)?,
            options: Vec::new(),
        })
    }

    /// The library's major and minor version.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Compiler, prelude::*};
    /// assert!(Compiler::new()?.version() >= (11, 0));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn version(&self) -> (u32, u32) {
        self.nvrtc.version
    }

    /// Adds a command-line option, such as `--use_fast_math` or `-I/usr/local/cuda/include`.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Compiler, prelude::*};
    /// let source = r#"extern "C" __global__ void NAME() {}"#;
    /// assert!(Compiler::new()?.option("-DNAME=idle").ptx(source, (8, 0))?.contains("idle"));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Compiles to PTX, which runs on GPUs of this compute capability or a later one.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Compiler, prelude::*};
    /// let source = r#"extern "C" __global__ void idle() {}"#;
    /// assert!(Compiler::new()?.ptx(source, (8, 0))?.contains(".entry idle"));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Compile`], with the log, if the source, an option or the capability is refused.
    pub fn ptx(&self, source: &str, (major, minor): (u32, u32)) -> Result<String> {
        self.compile(source, &format!("compute_{major}{minor}"))?
            .ptx()
    }

    /// Compiles to machine code for GPUs of this compute capability.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Compiler, prelude::*};
    /// let source = r#"extern "C" __global__ void idle() {}"#;
    /// assert!(Compiler::new()?.cubin(source, (8, 0))?.starts_with(b"\x7fELF"));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`ptx`](Self::ptx).
    pub fn cubin(&self, source: &str, (major, minor): (u32, u32)) -> Result<Vec<u8>> {
        self.compile(source, &format!("sm_{major}{minor}"))?.cubin()
    }

    /// A compiler for a GPU, with the newest architecture that both know. Each major
    /// version drops GPUs that the driver of that version still runs.
    pub(super) fn for_architecture(own: i32) -> Result<(Self, i32)> {
        let (major, minor) = Self::new()?.version();
        let found = installed().find_map(|nvrtc| {
            let nearest = nvrtc
                .architectures
                .iter()
                .filter(|&&known| known <= own)
                .max()?;
            Some((
                Self {
                    nvrtc,
                    options: Vec::new(),
                },
                *nearest,
            ))
        });
        found.ok_or_else(|| {
            let reason = format_args!(
                "version {major}.{minor} has dropped that GPU; install an earlier major version"
            );
            Error::unavailable(format_args!("NVRTC for sm_{own}"), reason)
        })
    }

    pub(super) fn compile(&self, source: &str, target: &str) -> Result<Program> {
        PROCESS.check()?;
        self.nvrtc.load_builtins();
        let to_c = |text: &str| {
            CString::new(text).map_err(|_| Error::compile(target, "the text holds a NUL byte"))
        };
        let (source, nvrtc) = (to_c(source)?, self.nvrtc);
        let mut options = vec![to_c(&format!("--gpu-architecture={target}"))?];
        for option in &self.options {
            options.push(to_c(option)?);
        }
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, the strings end in NUL, and there are no headers.
        nvrtc.check(unsafe {
            (nvrtc.create)(
                &mut raw,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                ptr::null(),
                ptr::null(),
            )
        })?;
        let program = Program { raw, nvrtc };
        // SAFETY: the program is alive, and the options are that many C strings.
        match nvrtc.check(unsafe { (nvrtc.compile)(raw, options.len() as i32, options.as_ptr()) }) {
            Ok(()) => Ok(program),
            Err(error) => match program.text(nvrtc.log)?.trim_end() {
                "" => Err(error),
                log => Err(Error::compile(target, log)),
            },
        }
    }
}
