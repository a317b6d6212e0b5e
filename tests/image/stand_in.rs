//! What only the CUDA stand-in can show: leaks, driver calls and failures.

use std::ffi::{CStr, c_char};
use std::ptr;

use devbuf::cuda::{Sampler, Surface, Texture};
use devbuf::image::Image;
use devbuf::prelude::*;
use libloading::Library;

use crate::common::skip_on_hardware;
use crate::cuda::{device_with_compiler, negate, sample};

const OUT_OF_MEMORY: i32 = 2;
const UNKNOWN_ERROR: i32 = 999;

/// The stand-in's controls, which count and affect only the calling thread.
struct StandIn {
    live: unsafe extern "C" fn(*const c_char, bool) -> u64,
    calls: unsafe extern "C" fn(*const c_char) -> u64,
    host_blocks: extern "C" fn() -> u64,
    fail_call: extern "C" fn(u64, i32),
    failed_call: unsafe extern "C" fn(*mut c_char, usize) -> bool,
}

impl StandIn {
    fn with_device() -> Option<(Self, Cuda)> {
        let gpu = device_with_compiler()?;
        let found = Self::find();
        if found.is_none() {
            skip_on_hardware("the CUDA driver is not the stand-in");
        }
        Some((found?, gpu))
    }

    fn find() -> Option<Self> {
        // SAFETY: devbuf has loaded this library and keeps it. The signatures are its README's.
        unsafe {
            let library = Library::new("libcuda.so.1").ok()?;
            Some(Self {
                live: *library.get("cuda_sim_live").ok()?,
                calls: *library.get("cuda_sim_calls").ok()?,
                host_blocks: *library.get("cuda_sim_host_blocks").ok()?,
                fail_call: *library.get("cuda_sim_fail_call").ok()?,
                failed_call: *library.get("cuda_sim_failed_call").ok()?,
            })
        }
    }

    fn live(&self, kind: &CStr) -> u64 {
        // SAFETY: it takes a C string.
        unsafe { (self.live)(kind.as_ptr(), true) }
    }

    fn arrays_surfaces_and_textures(&self) -> [u64; 3] {
        [c"array", c"surface", c"texture"].map(|kind| self.live(kind))
    }

    fn calls(&self, prefix: &CStr) -> u64 {
        // SAFETY: it takes a C string.
        unsafe { (self.calls)(prefix.as_ptr()) }
    }

    /// Runs `work` with its `nth` driver call failing. `None` if it made fewer calls.
    fn failing<R>(&self, nth: u64, status: i32, work: impl FnOnce() -> R) -> Option<R> {
        (self.fail_call)(nth, status);
        let outcome = work();
        // SAFETY: the name is optional.
        let failed = unsafe { (self.failed_call)(ptr::null_mut(), 0) };
        (self.fail_call)(0, 0);
        failed.then_some(outcome)
    }
}

#[test]
fn each_object_is_released_once_by_its_last_holder() -> Result<()> {
    let Some((driver, gpu)) = StandIn::with_device() else {
        return Ok(());
    };
    let mut surface = Surface::new(Image::zeros(&gpu, &[4])?)?;
    negate(&gpu, &mut surface)?;
    assert_eq!(driver.arrays_surfaces_and_textures(), [1, 1, 0]);
    let image = surface.into_image();
    assert_eq!(driver.arrays_surfaces_and_textures(), [1, 0, 0]);

    let mut surface = Surface::new(image)?;
    negate(&gpu, &mut surface)?;
    drop(surface);
    assert_eq!(driver.arrays_surfaces_and_textures(), [0, 0, 0]);
    assert_eq!(
        [c"cuArrayDestroy", c"cuSurfObjectDestroy"].map(|name| driver.calls(name)),
        [1, 2]
    );

    let texture = Texture::new(&Image::<f32, _>::zeros(&gpu, &[4])?, Sampler::new())?;
    assert_eq!(driver.arrays_surfaces_and_textures(), [1, 0, 1]);
    let values = sample(&gpu, &texture, &[0.5])?;
    drop(texture);
    assert_eq!(driver.arrays_surfaces_and_textures(), [0, 0, 0]);
    assert_eq!(values.to_vec()?, [0.0]);
    Ok(())
}

#[test]
fn a_pitched_copy_is_one_call_that_does_not_block() -> Result<()> {
    let Some((driver, gpu)) = StandIn::with_device() else {
        return Ok(());
    };
    let mut image = Image::<f32, _>::zeros(&gpu, &[2, 3, 4])?;
    let mut buffer = Buffer::zeros(&gpu, &[3, 5, 7])?;
    let mut view = buffer
        .view_mut()
        .slice(0, 1..)?
        .slice(1, 1..4)?
        .slice(2, 2..6)?;
    let others = || {
        (
            [c"cuMemAlloc", c"cuLaunch", c"cuEvent"].map(|name| driver.calls(name)),
            (driver.host_blocks)(),
        )
    };
    let (copies, before) = (driver.calls(c"cuMemcpy"), others());
    image.copy_from(&view)?;
    image.copy_to(&mut view)?;
    assert_eq!((driver.calls(c"cuMemcpy"), others()), (copies + 2, before));
    Ok(())
}

#[test]
fn a_failed_surface_hands_its_image_back() -> Result<()> {
    let Some((driver, gpu)) = StandIn::with_device() else {
        return Ok(());
    };
    let image = Image::from_slice(&gpu, &[2], &[1u8, 2])?;
    let rejected = driver
        .failing(1, UNKNOWN_ERROR, || Surface::new(image))
        .unwrap()
        .unwrap_err();
    assert!(matches!(
        rejected.error(),
        Error::Driver {
            code: UNKNOWN_ERROR,
            ..
        }
    ));
    assert_eq!(rejected.into_inner().to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn an_image_larger_than_the_card_is_out_of_memory() -> Result<()> {
    let Some((_, gpu)) = StandIn::with_device() else {
        return Ok(());
    };
    let error = Image::<[f32; 4], _>::zeros(&gpu, &[4096; 3]).unwrap_err();
    assert!(
        matches!(error, Error::OutOfMemory { bytes, .. } if bytes == 16 << 36),
        "{error}"
    );
    Ok(())
}

#[test]
fn a_failure_of_any_driver_call_leaks_nothing_and_corrupts_nothing() -> Result<()> {
    fn scenario(gpu: &Cuda, other: &Cuda) -> Result<Vec<f32>> {
        let mut buffer = Buffer::from_slice(other, &[1.0, 2.0, 3.0, 4.0])?;
        let mut surface = Surface::new(Image::zeros(gpu, &[2])?)?;
        surface.copy_from(&buffer.view().step_by(0, 2)?)?;
        negate(other, &mut surface)?;
        let texture = Texture::new(&surface, Sampler::new())?;
        let sampled = sample(gpu, &texture, &[1.5])?;
        let mut image = surface.into_image();
        image.copy_to(&mut buffer.view_mut().slice(0, 2..)?)?;
        image.write_from(&[7.0, 8.0])?;
        Ok([buffer.to_vec()?, sampled.to_vec()?, image.to_vec()?].concat())
    }
    let Some((driver, gpu)) = StandIn::with_device() else {
        return Ok(());
    };
    let other = gpu.new_stream()?;
    let expected = [1.0, 2.0, -1.0, -3.0, -3.0, 7.0, 8.0];
    assert_eq!(scenario(&gpu, &other)?, expected);
    let objects = driver.live(c"all");
    for status in [UNKNOWN_ERROR, OUT_OF_MEMORY] {
        let mut errors = 0;
        for nth in 1.. {
            match driver.failing(nth, status, || scenario(&gpu, &other)) {
                Some(Ok(values)) => assert_eq!(values, expected, "call {nth}"),
                Some(Err(_)) => errors += 1,
                None => break,
            }
            gpu.synchronize()?;
            other.synchronize()?;
            assert_eq!(driver.live(c"all"), objects, "call {nth}");
        }
        assert!(errors > 20, "only {errors} failures were reported");
    }
    Ok(())
}
