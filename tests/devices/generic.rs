//! Checks that need more of a device than the conformance suite may assume.

use std::thread;

use devbuf::BufferRef;
use devbuf::prelude::*;

fn axpy<T: Float, D: Backend>(a: T, x: &Buffer<T, D>, y: &Buffer<T, D>) -> Result<Buffer<T, D>> {
    x.zip_map(y, |x, y| x * a + y)
}

/// The calls that every release must keep, as they are written.
pub fn the_fixed_names_work<D: Backend>(gpu: &D) -> Result<()> {
    let x = Buffer::from_slice(gpu, &[1.0f32, 2., 3., 4., 5., 6.])?.into_shape(&[2, 3])?;
    let mut y = Buffer::<f32, _>::zeros(gpu, &[2, 3])?;
    y.copy_from(&x)?;
    assert_eq!(x.shape(), [2, 3]);
    let t = x.view().permute(&[1, 0])?.to_contiguous()?;
    let values: Vec<f32> = t.to_vec()?;
    assert_eq!(values, [1., 4., 2., 5., 3., 6.]);
    let mut h = t.to_device(&Cpu::new())?;
    h.host_mut()?[0] = 7.0;
    assert_eq!(h.host()?[..2], [7., 4.]);
    assert_eq!(axpy(2.0, &x, &y)?.to_vec()?, [3., 6., 9., 12., 15., 18.]);

    let raw = x.into_dlpack()?.into_raw();
    // SAFETY: the pointer was just given up.
    let tensor = unsafe { ManagedTensor::from_raw(raw) }?;
    let s = SharedBuffer::<f32, D>::from_dlpack(gpu, tensor)?;
    let again: ManagedTensor = s.to_dlpack()?;
    assert!(again.is_read_only());

    let z = s.map(|v| (v.exp() + 1.0).ln() * (v * 0.1).tanh())?;
    s.map_into(&mut y, |v| v * 3.0 + 1.0)?;
    let total: f32 = z.sum()?;
    let expected: f32 = values
        .iter()
        .map(|v| (v.exp() + 1.0).ln() * (v * 0.1).tanh())
        .sum();
    assert!((total - expected).abs() < 1e-4);
    assert_eq!(y.to_vec()?, [4., 7., 10., 13., 16., 19.]);
    Ok(())
}

pub fn run_time_buffers_move_and_round_trip<D: Backend>(device: &D) -> Result<()> {
    let any = AnyBuffer::zeros(&device.clone().into(), "i16".parse()?, &[2, 2])?;
    let mut typed = any.downcast::<i16, D>()?.try_into_buffer()?;
    typed.scalar_at_mut(&[0, 1])?.set(5)?;
    let back = AnyBuffer::from_dlpack(AnyBuffer::from(typed).into_dlpack()?)?;
    assert_eq!(back.device(), device.id());
    let on_host = back.deep_copy()?.to_device(&"cpu".parse()?)?;
    assert_eq!(on_host.downcast::<i16, Cpu>()?.to_vec()?, [0, 5, 0, 0]);
    Ok(())
}

pub fn buffers_outlive_their_device<D: Backend>(device: &D) -> Result<()> {
    let tensor = Buffer::full(device, &[3], 2)?.into_dlpack()?;
    let buffer = SharedBuffer::<i32, D>::from_dlpack(&D::for_tensor(&tensor)?, tensor)?;
    assert_eq!(thread::spawn(move || buffer.sum()).join().unwrap()?, 6);
    Ok(())
}

pub fn a_round_trip_gives_the_storage_back<D: Backend>(device: &D) -> Result<()> {
    let storage = |x: &BufferRef<i32, D>| std::ptr::from_ref(x.region().storage());
    let mut x = Buffer::from_slice(device, &[0, 1, 2])?;
    let first = storage(&x);
    for _ in 0..3 {
        x.map_in_place(|x| x + 1)?;
        x = Buffer::from_dlpack(device, x.into_dlpack()?)?;
    }
    let mut tail = x.into_shared().slice(0, 1..)?;
    for _ in 0..3 {
        tail = SharedBuffer::from_dlpack(device, tail.reverse(0)?.to_dlpack()?)?;
    }
    assert_eq!((storage(&tail), tail.to_vec()?), (first, vec![5, 4]));
    Ok(())
}

pub fn eight_threads_share_a_device<D: Backend>(device: &D) -> Result<()> {
    crate::churn::churn(device, 20)
}
