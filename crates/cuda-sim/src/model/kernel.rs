//! Modules, launches, and a running kernel's checked view of memory.

use std::ops::Range;
use std::sync::Arc;

use super::clock::Position;
use super::image::{Array, Sampler};
use super::memory::{Access, Kind};
use super::table::Handle;
use super::{Context, Driver, Origin};
use crate::config::{CONFIG, MAX_BLOCK, MAX_GRID, MAX_SHARED, MAX_THREADS_PER_BLOCK};
use crate::error::{Result, Status, valid};
use crate::ptx::{self, Launch, Program};

pub struct Module {
    pub origin: Origin,
    pub program: Arc<Program>,
    /// The address of each variable; zero for those in shared memory.
    pub addresses: Vec<u64>,
    /// The handle of each kernel, by name.
    pub kernels: Vec<(String, Handle)>,
}

pub struct Function {
    pub module: Handle,
    pub program: Arc<Program>,
    pub index: usize,
    pub static_shared: usize,
    pub max_dynamic_shared: usize,
}

impl Function {
    pub fn code(&self) -> &ptx::Function {
        &self.program.functions[self.index]
    }

    pub fn max_threads(&self) -> u32 {
        self.code().max_threads.unwrap_or(MAX_THREADS_PER_BLOCK)
    }
}

impl Driver {
    pub fn load_module(&mut self, program: Program) -> Result<Handle> {
        let origin = Origin::new(self.current_context()?);
        let mut addresses = Vec::new();
        for variable in &program.variables {
            addresses.push(match variable.shared {
                true => 0,
                false => self.allocate(Kind::Variable, variable.size)?.start,
            });
        }
        for (variable, &address) in program
            .variables
            .iter()
            .zip(&addresses)
            .filter(|(variable, _)| !variable.shared)
        {
            let contents = variable.initial_bytes(&addresses);
            let bytes = self.memory.span(address, contents.len())?.bytes()?;
            // SAFETY: `span` checked that the contents fit.
            unsafe { bytes.copy_from(contents.as_ptr(), contents.len()) };
        }
        let program = Arc::new(program);
        let module = self.modules.insert(Module {
            origin,
            program: Arc::clone(&program),
            addresses,
            kernels: Vec::new(),
        });
        for (index, code) in program
            .functions
            .iter()
            .enumerate()
            .filter(|(_, code)| code.is_kernel)
        {
            let static_shared =
                program.lay_out_shared(index, &mut vec![0; program.variables.len()]);
            let function = self.functions.insert(Function {
                module,
                program: Arc::clone(&program),
                index,
                static_shared,
                max_dynamic_shared: MAX_SHARED.saturating_sub(static_shared),
            });
            self.modules
                .get_mut(module)?
                .kernels
                .push((code.name.clone(), function));
        }
        Ok(module)
    }

    /// Waits for the context first, as the real driver does.
    pub fn unload_module(&mut self, handle: Handle) -> Result {
        let context = self.modules.get(handle)?.origin.context;
        self.check_current(context, "module")?;
        let finished = self.synchronize_context(context);
        self.functions
            .retain(|_, function| function.module != handle);
        for address in self
            .modules
            .remove(handle)?
            .addresses
            .into_iter()
            .filter(|&address| address != 0)
        {
            self.free(address, |kind| kind == Kind::Variable)?;
        }
        finished
    }

    pub fn launch(&mut self, handle: Handle, launch: Launch, stream: Handle) -> Result {
        let function = self.functions.get(handle)?;
        let module = self.modules.get(function.module)?;
        let context = module.origin.context;
        self.check_current(context, "kernel")?;
        let within = |sizes: [u32; 3], limits: [u32; 3]| {
            (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]))
        };
        valid(within(launch.grid, MAX_GRID) && within(launch.block, MAX_BLOCK))?;
        valid(launch.block.iter().product::<u32>() <= function.max_threads())?;
        valid(
            function
                .code()
                .required_block
                .is_none_or(|block| block == launch.block),
        )?;
        valid(launch.dynamic_shared <= function.max_dynamic_shared)?;

        let words = launch
            .parameters
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word));
        let uses: Vec<u64> = words
            .map(|word| self.array_behind(word).map_or(word, |array| array.address))
            .collect();
        let (program, index, addresses) = (
            Arc::clone(&function.program),
            function.index,
            module.addresses.clone(),
        );
        self.enqueue(stream, &uses, 0, move |driver, position| {
            let slept = driver.run_kernel(context, position, |memory| {
                ptx::run(&program, index, addresses, &launch, memory)
            });
            let name = &program.functions[index].name;
            driver.schedule.slept +=
                slept.map_err(|error| error.within(format_args!("kernel {name}")))?;
            Ok(())
        })
        .map(drop)
    }

    /// Gives a kernel its memory, and checks what it touched.
    pub fn run_kernel<R>(
        &mut self,
        context: Context,
        position: &Position,
        kernel: impl FnOnce(&mut KernelMemory<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut memory = KernelMemory {
            driver: self,
            context,
            windows: Vec::new(),
        };
        let outcome = kernel(&mut memory);
        // A missing wait often causes the kernel's own fault, so it is reported first.
        memory.record(position).and(outcome)
    }

    fn array_behind(&self, object: Handle) -> Option<&Array> {
        let surface = self.surfaces.find(object).map(|surface| surface.array);
        self.arrays
            .find(surface.or_else(|| Some(self.textures.find(object)?.array))?)
    }
}

/// An allocation that a kernel has used.
struct Window {
    addresses: Range<u64>,
    bytes: *mut u8,
    /// From the lowest to the highest address, for each kind of access.
    touched: [Range<u64>; 3],
}

pub struct KernelMemory<'a> {
    driver: &'a mut Driver,
    context: Context,
    windows: Vec<Window>,
}

impl KernelMemory<'_> {
    #[inline]
    pub fn bytes(&mut self, address: u64, size: usize, access: Access) -> Result<&mut [u8]> {
        let end = address.saturating_add(size as u64);
        let holds =
            |window: &Window| window.addresses.start <= address && end <= window.addresses.end;
        let index = match self.windows.iter().position(holds) {
            Some(index) => index,
            None => self.open_window(address, size)?,
        };
        let window = &mut self.windows[index];
        let touched = &mut window.touched[access as usize];
        *touched = touched.start.min(address)..touched.end.max(end);
        let start = window
            .bytes
            .wrapping_add((address - window.addresses.start) as usize);
        // SAFETY: the bytes lie in an allocation, which the borrow of the driver keeps alive.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, size) })
    }

    #[cold]
    fn open_window(&mut self, address: u64, size: usize) -> Result<usize> {
        let allocation = self.driver.memory.span(address, size)?;
        let (kind, owner) = (allocation.kind, allocation.origin.context);
        let addresses = allocation.start..allocation.end();
        let touched = std::array::from_fn(|_| addresses.end..addresses.start);
        let window = Window {
            bytes: allocation.bytes()?,
            addresses,
            touched,
        };
        let device = self.context.device;
        let reachable = owner.device == device
            || match kind {
                Kind::Pooled(pool) => self
                    .driver
                    .pools
                    .find(pool)
                    .is_some_and(|pool| pool.peers.contains(&device)),
                Kind::Device => self.driver.devices[device].peers.contains(&owner.device),
                _ => kind.is_host_visible(),
            };
        if !reachable {
            return Err(Status::ILLEGAL_ADDRESS.violation(format!(
                "wrong context: device {device} has no peer access to {address:#x} on device {}",
                owner.device
            )));
        }
        self.windows.push(window);
        Ok(self.windows.len() - 1)
    }

    pub fn surface(&self, handle: Handle) -> Result<Array> {
        self.driver
            .arrays
            .get(self.driver.surfaces.get(handle)?.array)
            .copied()
    }

    pub fn texture(&self, handle: Handle) -> Result<(Array, Sampler)> {
        let texture = self.driver.textures.get(handle)?;
        Ok((*self.driver.arrays.get(texture.array)?, texture.sampler))
    }

    /// Checks what the kernel touched against work in other streams.
    fn record(self, position: &Position) -> Result {
        for window in self.windows {
            let accesses = [Access::Read, Access::Write, Access::Atomic];
            for (range, access) in window
                .touched
                .into_iter()
                .zip(accesses)
                .filter(|(range, _)| !range.is_empty())
            {
                let allocation = self.driver.memory.span(range.start, 1)?;
                if allocation.is_attached_to_host() && !CONFIG.concurrent_managed {
                    let message = format!("{allocation} are attached to the host");
                    return Err(Status::ILLEGAL_ADDRESS.violation(message));
                }
                self.driver.touch(
                    range.start,
                    (range.end - range.start) as usize,
                    access,
                    position,
                )?;
            }
        }
        Ok(())
    }
}
