//! A caller's own kernels and launches.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::argument::{Bound, Form, KernelArg, Memory};
use super::binary::Entry;
use super::command::Operands;
use super::device::OpenClDevice;
use super::program::{Program, Text};
use super::queue::Queue;
use super::signature::{self, SHIFTING_KERNEL, Signature};
use super::submit::Arg;
use crate::error::{Error, Result};

impl<D: OpenClDevice> Program<D> {
    /// The kernel called `name`, which launches on the queue of the device that compiled it.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let program = OpenCl::new(0)?.compile("kernel void idle() {}")?;
    /// assert!(program.kernel("idle").is_ok() && program.kernel("busy").is_err());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is none. The error lists the program's kernels.
    pub fn kernel(&self, name: &str) -> Result<Kernel<D>> {
        let entry = self.binary.entry(name)?;
        let signature = Signature::of(&entry)?;
        let function = Function {
            entry,
            signature,
            text: self.text.clone(),
            shifting: OnceLock::new(),
        };
        Ok(Kernel {
            device: self.device.clone(),
            function: Arc::new(function),
        })
    }

    /// What the compiler said, such as warnings.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let program = OpenCl::new(0)?.compile("#warning careful\nkernel void idle() {}")?;
    /// assert!(program.build_log().contains("careful"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn build_log(&self) -> String {
        self.binary.log()
    }
}

/// One kernel of a [`Program`]. Any number of threads can launch it.
///
/// ```no_run
/// use devbuf::prelude::*;
///
/// let device = OpenCl::new(0)?;
/// let source = "kernel void axpy(global const float *x, global float *y, float a) {
///     y[get_global_id(0)] += a * x[get_global_id(0)];
/// }";
/// let axpy = device.compile(source)?.kernel("axpy")?;
///
/// let x = Buffer::from_slice(&device, &[1.0f32, 2.0])?;
/// let mut y = Buffer::from_slice(&device, &[10.0f32, 20.0])?;
/// // SAFETY: there is one work-item for each element, and only `y` is written.
/// unsafe { axpy.launch(2).arg(&x).arg(&mut y).arg(2.0f32).run() }?;
/// assert_eq!(y.to_vec()?, [12.0, 24.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel<D> {
    device: D,
    function: Arc<Function>,
}

struct Function {
    entry: Arc<Entry>,
    signature: Signature,
    text: Arc<Text>,
    /// The kernel that passes offsets on, once a view has needed it.
    shifting: OnceLock<Arc<Entry>>,
}

impl<D: OpenClDevice> Kernel<D> {
    /// Begins a launch of `global` work-items: a number, or an array of up to three.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&device, &[4])?;
    /// # let source = "kernel void ramp(global int *x) { x[get_global_id(0)] = get_global_id(0); }";
    /// # let ramp = device.compile(source)?.kernel("ramp")?;
    /// // SAFETY: `ramp(global int *x)` writes one element in each work-item.
    /// unsafe { ramp.launch(4).arg(&mut x).run() }?;
    /// assert_eq!(x.to_vec()?, [0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn launch(&self, global: impl Into<WorkSize>) -> Launch<'_, D> {
        Launch {
            kernel: self,
            global: global.into(),
            local: None,
            args: Operands::new(),
            misuse: None,
        }
    }

    /// The most work-items that a work-group of this kernel may have.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let program = OpenCl::new(0)?.compile("kernel void idle() {}")?;
    /// assert!(program.kernel("idle")?.max_work_group_size() >= 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn max_work_group_size(&self) -> usize {
        self.function.entry.max_work_group_size()
    }
}

impl<D: fmt::Debug> fmt::Debug for Kernel<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.function.entry.name;
        f.debug_struct("Kernel")
            .field("name", name)
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}

/// A number of work-items in one, two or three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkSize {
    sizes: [usize; 3],
    rank: usize,
}

impl WorkSize {
    fn as_slice(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl From<usize> for WorkSize {
    fn from(size: usize) -> Self {
        [size].into()
    }
}

impl<const N: usize> From<[usize; N]> for WorkSize {
    fn from(given: [usize; N]) -> Self {
        const { assert!(matches!(N, 1..=3), "a launch has one to three dimensions") };
        let mut sizes = [1; 3];
        sizes[..N].copy_from_slice(&given);
        Self { sizes, rank: N }
    }
}

/// A launch that is being put together, from [`Kernel::launch`].
#[derive(Debug)]
#[must_use = "nothing is queued until `run`"]
pub struct Launch<'a, D> {
    kernel: &'a Kernel<D>,
    global: WorkSize,
    local: Option<WorkSize>,
    args: Operands<Bound<'a>>,
    /// The first argument that `arg_with_offset` could not take.
    misuse: Option<usize>,
}

impl<'a, D: OpenClDevice> Launch<'a, D> {
    /// Sets the size of a work-group, which must divide the global size. Otherwise
    /// the driver chooses, and some then compile again for each global size.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&device, &[4])?;
    /// # let source = "kernel void groups(global int *x) { x[get_global_id(0)] = get_group_id(0); }";
    /// # let groups = device.compile(source)?.kernel("groups")?;
    /// // SAFETY: each work-item of `groups(global int *x)` writes its group to its own element.
    /// unsafe { groups.launch(4).local(2).arg(&mut x).run() }?;
    /// assert_eq!(x.to_vec()?, [0, 0, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn local(mut self, size: impl Into<WorkSize>) -> Self {
        self.local = Some(size.into());
        self
    }

    /// Adds the next argument. A buffer, view or scalar arrives as a pointer to its
    /// first element, with no word of its shape or strides.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&device, &[4])?;
    /// # let source = "kernel void set(global int *x, int a) { x[get_global_id(0)] = a; }";
    /// # let set = device.compile(source)?.kernel("set")?;
    /// // SAFETY: `set(global int *x, int a)` writes one element in each work-item.
    /// unsafe { set.launch(4).arg(&mut x).arg(7).run() }?;
    /// assert_eq!(x.to_vec()?, [7; 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn arg(mut self, arg: impl KernelArg<'a, D>) -> Self {
        self.args.push(arg.bind());
        self
    }

    /// Adds a buffer, view or scalar as two arguments: a pointer to the start of its
    /// memory, and the index of its first element there as a `ulong`.
    ///
    /// On [`OpenCl`](super::OpenCl), a kernel that declares `local` variables can take
    /// a view that starts past the start of its buffer only in this way.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&device, &[4])?;
    /// # let source = "kernel void mark(global int *x, ulong at) { x[at] = 1; }";
    /// # let mark = device.compile(source)?.kernel("mark")?;
    /// // SAFETY: `mark(global int *x, ulong at)` writes only `x[at]`.
    /// unsafe { mark.launch(1).arg_with_offset(&mut x.view_mut().slice(0, 2..)?).run() }?;
    /// assert_eq!(x.to_vec()?, [0, 0, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn arg_with_offset(mut self, arg: impl KernelArg<'a, D>) -> Self {
        match arg.bind().0 {
            Form::Elements(memory, layout)
                if layout.offset().is_multiple_of(layout.element_size()) =>
            {
                self.args.push(Bound(Form::Base(memory)));
                self.arg((layout.offset() / layout.element_size()) as u64)
            }
            _ => {
                self.misuse.get_or_insert(self.args.len());
                self
            }
        }
    }

    /// Adds a value that is not an element, such as a `#[repr(C)]` struct.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&device, &[4])?;
    /// # let source = "kernel void set(global int4 *x, int4 a) { *x = a; }";
    /// # let set = device.compile(source)?.kernel("set")?;
    /// // SAFETY: `set(global int4 *x, int4 a)` writes the four elements.
    /// unsafe { set.launch(1).arg(&mut x).value([1, 2, 3, 4]).run() }?;
    /// assert_eq!(x.to_vec()?, [1, 2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn value(mut self, value: impl bytemuck::NoUninit) -> Self {
        self.args.push(Bound::value(bytemuck::bytes_of(&value)));
        self
    }

    /// Queues the kernel after earlier work on its arguments, and returns without
    /// waiting. With no work-items it does nothing.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&device, &[4])?;
    /// # let mark = device.compile("kernel void mark(global int *x) { *x = 1; }")?.kernel("mark")?;
    /// // SAFETY: `mark(global int *x)` writes only the first element.
    /// unsafe { mark.launch(1).arg(&mut x).run() }?;
    /// assert_eq!(x.to_vec()?, [1, 0, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the arguments are not of the number and kinds that the kernel takes, one is
    /// of another context or mapped to the host, or the sizes do not fit.
    ///
    /// # Safety
    /// The kernel is free of data races, and its parameters have the arguments' types.
    /// It reads only the arguments' elements, and writes only those passed as `&mut`.
    pub unsafe fn run(self) -> Result<()> {
        let (queue, function) = (self.kernel.device.queue(), &*self.kernel.function);
        if let Some(index) = self.misuse {
            let found = format_args!("argument {index} has no offset in whole elements");
            return Err(Error::invalid(
                function,
                found,
                "a buffer, view or scalar that has one",
            ));
        }
        function.check_args(queue, &self.args)?;
        let local = function.work_group(self.global, self.local)?;
        if self.global.sizes.contains(&0) {
            return Ok(());
        }
        // SAFETY: the arguments are of this context, and the caller vouches for the kernel.
        unsafe { function.enqueue(queue, self.global, local, &self.args) }
    }
}

/// The operation that errors name.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "launch `{}`", self.entry.name)
    }
}

impl Function {
    fn check_args(&self, queue: &Queue, args: &[Bound<'_>]) -> Result<()> {
        if args.len() != self.signature.len {
            return Err(Error::invalid(
                self,
                format_args!("got {} arguments", args.len()),
                self.signature.len,
            ));
        }
        let mut local_bytes = usize::try_from(self.entry.own_local_bytes).unwrap_or(usize::MAX);
        for (index, Bound(form)) in args.iter().enumerate() {
            let parameter = self.signature.parameters.as_ref().map(|all| &all[index]);
            if let Some((found, expected)) = parameter.and_then(|parameter| parameter.refusal(form))
            {
                return Err(Error::mismatch(
                    self,
                    format_args!("argument {index} is {found}"),
                    expected,
                ));
            }
            match form {
                Form::Elements(memory, _) | Form::Base(memory) | Form::Object(memory)
                    if !queue.same_context(memory.queue) =>
                {
                    let found = format_args!("argument {index} is of another context");
                    return Err(Error::mismatch(
                        self,
                        found,
                        "the one that compiled the kernel",
                    ));
                }
                Form::Local(bytes) => local_bytes = local_bytes.saturating_add(*bytes),
                _ => {}
            }
        }
        let limit = queue.info().local_memory_bytes;
        if local_bytes > limit {
            let found = format_args!("it needs {local_bytes} bytes of local memory");
            return Err(Error::invalid(self, found, format_args!("at most {limit}")));
        }
        Ok(())
    }

    /// The work-group size to give the driver.
    fn work_group(&self, global: WorkSize, local: Option<WorkSize>) -> Result<Option<WorkSize>> {
        let count = |size: WorkSize| {
            size.sizes
                .iter()
                .try_fold(1usize, |count, &len| count.checked_mul(len))
        };
        if count(global).is_none() {
            let found = format!("the global size is {:?}", global.as_slice());
            return Err(Error::invalid(self, found, "a product that fits in usize"));
        }
        let required = WorkSize {
            sizes: self.entry.required_group,
            rank: global.rank,
        };
        let Some(local) = local.or((required.sizes[0] > 0).then_some(required)) else {
            return Ok(None);
        };
        let limit = self.entry.max_work_group_size();
        let divides = |(&all, &part): (&usize, &usize)| part > 0 && all.is_multiple_of(part);
        if local.rank == global.rank
            && global.sizes.iter().zip(&local.sizes).all(divides)
            && count(local).is_some_and(|items| items <= limit)
        {
            return Ok(Some(local));
        }
        Err(Error::invalid(
            self,
            format_args!("the local size is {:?}", local.as_slice()),
            format_args!(
                "at most {limit} work-items that divide the global size {:?}",
                global.as_slice()
            ),
        ))
    }

    /// # Safety
    /// As [`Queue::launch`].
    unsafe fn enqueue(
        &self,
        queue: &Queue,
        global: WorkSize,
        local: Option<WorkSize>,
        args: &[Bound<'_>],
    ) -> Result<()> {
        // What is left to add to each pointer: SVM addresses include their offsets.
        let shifts: Operands<u64> = (args.iter())
            .map(|arg| match arg.0 {
                Form::Elements(memory, layout) if memory.storage.object().svm.is_none() => {
                    layout.offset() as u64
                }
                _ => 0,
            })
            .collect();
        let needs_shift = shifts.iter().position(|&shift| shift > 0);
        let entry = match needs_shift {
            Some(index) => self.shifting(queue, index)?,
            None => &self.entry,
        };
        let pointer = |Memory {
                           storage, access, ..
                       },
                       offset| match storage.object().svm_pointer() {
            Some(start) => Arg::Address(storage, start.wrapping_byte_add(offset), access),
            None => Arg::Memory(storage, access),
        };
        let mut values = Operands::new();
        for (Bound(form), shift) in args.iter().zip(&shifts) {
            values.push(match form {
                Form::Elements(memory, layout) => pointer(*memory, layout.offset()),
                Form::Base(memory) => pointer(*memory, 0),
                Form::Object(memory) => Arg::Memory(memory.storage, memory.access),
                Form::Value(bytes) => Arg::Value(bytes),
                Form::Local(bytes) => Arg::Local(*bytes),
            });
            if needs_shift.is_some() && matches!(form, Form::Elements(..) | Form::Base(_)) {
                values.push(Arg::value(shift));
            }
        }
        // SAFETY: the caller's contract, and a shifting kernel only passes its arguments on.
        unsafe {
            queue.launch(
                entry,
                global.as_slice(),
                local.as_ref().map(WorkSize::as_slice),
                &values,
            )
        }
    }

    /// The kernel that adds offsets, which argument `index` is the first to need.
    fn shifting(&self, queue: &Queue, index: usize) -> Result<&Entry> {
        if let Some(entry) = self.shifting.get() {
            return Ok(entry);
        }
        let Text { source, options } = &*self.text;
        let obstacle = match &self.signature.parameters {
            Some(_) if signature::declares_local_variables(&self.entry, source) => {
                "the kernel declares local variables"
            }
            Some(parameters) => {
                let source = signature::with_shifting_kernel(source, &self.entry, parameters);
                let entry = queue
                    .program(source.as_str(), options)?
                    .entry(SHIFTING_KERNEL)?;
                return Ok(self.shifting.get_or_init(|| entry));
            }
            None => "the driver does not describe the kernel's parameters",
        };
        let reason = format_args!(
            "argument {index} starts past the start of its buffer, and {obstacle}; pass it with arg_with_offset"
        );
        Err(Error::unsupported(self, reason))
    }
}
