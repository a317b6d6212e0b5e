//! Many threads that allocate, compute, export, import and drop on one device.

use std::thread;

use devbuf::prelude::*;

pub const THREADS: usize = 8;

pub fn churn<D: Backend>(device: &D, rounds: usize) -> Result<()> {
    let common = Buffer::from_slice(device, &[1, 2, 3, 4])?.into_shared();
    let work = |id: usize| {
        (0..rounds).try_for_each(|round| {
            let value = (round * THREADS + id) as i32;
            let mut own = Buffer::full(device, &[1 + round % 3, 4], value)?;
            own.zip_map_in_place(&common, |own, common| own + common)?;
            let back = SharedBuffer::<i32, D>::from_dlpack(device, own.into_dlpack()?)?;
            assert_eq!(
                back.to_vec()?,
                [1, 2, 3, 4].map(|n| n + value).repeat(1 + round % 3)
            );
            Ok(())
        })
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|id| scope.spawn(move || work(id)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}
