//! Modules, functions and launches.

use super::{In, Out, Text, call, cleanup_call};
use crate::config::{CONFIG, MAX_SHARED, MAX_SHARED_OPT_IN, MAX_THREADS_PER_MULTIPROCESSOR};
use crate::error::{Result, Status, require, unmodelled, valid};
use crate::model::Driver;
use crate::model::kernel::Module;
use crate::model::table::Handle;
use crate::ptx::{self, Launch};

const MAX_DYNAMIC_SHARED_SIZE: u32 = 8;

fn load(driver: &mut Driver, image: &Text, log: &mut String) -> Result<Handle> {
    const ELF: &[u8] = b"\x7fELF";
    const FAT_BINARY: &[u8] = b"\x50\xed\x55\xba";
    driver.current_context()?;
    let image = image.get()?;
    require(
        !image.starts_with(ELF) && !image.starts_with(FAT_BINARY),
        Status::NO_BINARY_FOR_GPU,
    )?;
    let text = String::from_utf8_lossy(image);
    require(text.contains(".version"), Status::INVALID_IMAGE)?;
    let program = ptx::parse(&text).and_then(|program| {
        let shared = |kernel| program.lay_out_shared(kernel, &mut vec![0; program.variables.len()]);
        match (0..program.functions.len()).map(shared).max() {
            Some(size) if size > MAX_SHARED => {
                Err(format!("{size} bytes of static shared memory are too many"))
            }
            _ => Ok(program),
        }
    });
    let program = program.map_err(|message| {
        eprintln!("cuda-sim: cannot load PTX: {message}");
        *log = message;
        Status::INVALID_PTX
    })?;
    // CUDA 12 reads PTX 8, and CUDA 13 reads PTX 9.
    require(
        program.major_version + 4 <= CONFIG.driver_version / 1000,
        Status::UNSUPPORTED_PTX_VERSION,
    )?;
    driver.load_module(program)
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadData(module: Out<Handle>, image: Text) -> Status {
    call("cuModuleLoadData", |driver| {
        module.set_with(|| load(driver, &image, &mut String::new()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: Text,
    count: u32,
    options: In<u32>,
    values: In<usize>,
) -> Status {
    call("cuModuleLoadDataEx", |driver| {
        const ERROR_LOG: u32 = 5;
        const ERROR_LOG_SIZE: u32 = 6;
        let (mut buffer, mut capacity) = (0, 0);
        for index in 0..count as usize {
            match options.at(index)? {
                ERROR_LOG => buffer = values.at(index)?,
                ERROR_LOG_SIZE => capacity = values.at(index)? as u32,
                _ => {}
            }
        }
        let mut log = String::new();
        let loaded = module.set_with(|| load(driver, &image, &mut log));
        // The log is optional.
        _ = Out(buffer as *mut u8).set_text(&log, capacity as usize);
        loaded
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    cleanup_call("cuModuleUnload", |driver| driver.unload_module(module))
}

fn live_module(driver: &Driver, handle: Handle) -> Result<&Module> {
    let module = driver.modules.get(handle)?;
    driver.check_alive(module.origin.context).map(|()| module)
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) -> Status {
    call("cuModuleGetFunction", |driver| {
        let (module, name) = (live_module(driver, module)?, name.get()?);
        function.set(
            module
                .kernels
                .iter()
                .find(|(own, _)| own.as_bytes() == name)
                .ok_or(Status::NOT_FOUND)?
                .1,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetGlobal_v2(
    address: Out<u64>,
    size: Out<usize>,
    module: Handle,
    name: Text,
) -> Status {
    call("cuModuleGetGlobal_v2", |driver| {
        let (module, name) = (live_module(driver, module)?, name.get()?);
        let variables = &module.program.variables;
        let index = variables
            .iter()
            .position(|own| !own.shared && own.name.as_bytes() == name)
            .ok_or(Status::NOT_FOUND)?;
        address.set_if_wanted(module.addresses[index])?;
        size.set_if_wanted(variables[index].size)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<i32>, attribute: u32, function: Handle) -> Status {
    call("cuFuncGetAttribute", |driver| {
        let function = driver.functions.get(function)?;
        value.set(match attribute {
            0 => function.max_threads() as usize,
            1 => function.static_shared,
            3 => function.code().frame_size,
            4 => 32,     // registers: as many as let a full block run
            5 | 6 => 80, // PTX and binary architectures
            MAX_DYNAMIC_SHARED_SIZE => function.max_dynamic_shared,
            _ => return Err(unmodelled(format_args!("function attribute {attribute}"))),
        } as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> Status {
    call("cuFuncSetAttribute", |driver| {
        let function = driver.functions.get_mut(function)?;
        if attribute != MAX_DYNAMIC_SHARED_SIZE {
            return Err(unmodelled(format_args!(
                "setting function attribute {attribute}"
            )));
        }
        valid(value >= 0 && function.static_shared + value as usize <= MAX_SHARED_OPT_IN)?;
        function.max_dynamic_shared = value as usize;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetParamInfo(
    function: Handle,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Status {
    call("cuFuncGetParamInfo", |driver| {
        let parameter = driver
            .functions
            .get(function)?
            .code()
            .parameters
            .get(index)
            .ok_or(Status::INVALID_VALUE)?;
        offset.set(parameter.start)?;
        size.set_if_wanted(parameter.len())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<i32>,
    function: Handle,
    threads: i32,
    dynamic_shared: usize,
) -> Status {
    call("cuOccupancyMaxActiveBlocksPerMultiprocessor", |driver| {
        valid(threads > 0)?;
        let shared = driver
            .functions
            .get(function)?
            .static_shared
            .saturating_add(dynamic_shared);
        let by_threads =
            MAX_THREADS_PER_MULTIPROCESSOR / (threads as u32).max(64).next_multiple_of(32);
        blocks.set((by_threads as usize).min(MAX_SHARED_OPT_IN / shared.max(1)) as i32)
    })
}

/// Packs a kernel's arguments from either of the two ways to pass them.
fn pack_arguments(
    code: &ptx::Function,
    arguments: In<*const u8>,
    extra: In<usize>,
) -> Result<Vec<u8>> {
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    let mut packed = vec![0; code.parameters.last().map_or(0, |last| last.end)];
    let read = |into: &mut [u8], from: *const u8| {
        valid(!from.is_null())?;
        // SAFETY: the foreign caller passes arguments of the sizes that the kernel declares.
        unsafe { into.as_mut_ptr().copy_from(from, into.len()) };
        Ok(())
    };
    if extra.0.is_null() {
        for (index, parameter) in code.parameters.iter().enumerate() {
            read(&mut packed[parameter.clone()], arguments.at(index)?)?;
        }
        return Ok(packed);
    }
    valid(arguments.0.is_null())?;
    let (mut buffer, mut size) = (0, 0);
    for index in (0..).step_by(2) {
        match extra.at(index)? {
            0 => break,
            BUFFER_POINTER => buffer = extra.at(index + 1)?,
            BUFFER_SIZE => size = In(extra.at(index + 1)? as *const usize).get()?,
            _ => return Err(Status::INVALID_VALUE.into()),
        }
    }
    require(size == packed.len(), Status::LAUNCH_OUT_OF_RESOURCES)?;
    read(&mut packed, buffer as *const u8).map(|()| packed)
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared: u32,
    stream: Handle,
    arguments: In<*const u8>,
    extra: In<usize>,
) -> Status {
    call("cuLaunchKernel", |driver| {
        let stream = driver.current_stream(stream)?;
        let launch = Launch {
            grid: [grid_x, grid_y, grid_z],
            block: [block_x, block_y, block_z],
            dynamic_shared: dynamic_shared as usize,
            parameters: pack_arguments(driver.functions.get(function)?.code(), arguments, extra)?,
        };
        driver.launch(function, launch, stream)
    })
}
