//! Round trips with the other DLPack crates.

use devbuf::prelude::*;
use dlpark::allocation::dynamic::Initialized;
use dlpark::versioned::Dlpack;
use ndarray::{ArrayView2, array};

type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;

#[test]
fn a_dlpark_tensor_comes_in_and_goes_back_in_place() -> Outcome {
    let array = Box::new(array![[1.0f32, 2.0], [3.0, 4.0]]);
    let address = array.as_ptr();
    let theirs: Initialized<dlpark::ffi::DLManagedTensorVersioned> = array.try_into()?;
    // SAFETY: the tensor owns its array, and each pointer is given up as it is passed on.
    unsafe {
        let tensor = ManagedTensor::from_raw(theirs.finish().into_raw().cast())?;
        let ours = SharedBuffer::<f32, _>::from_dlpack(&Cpu::new(), tensor)?;
        let back = Dlpack::from_raw(ours.index_axis(0, 1)?.to_dlpack()?.into_raw().cast())?;
        drop(ours);
        let row = back.validate()?.cpu_slice::<f32>()?;
        assert_eq!((row, row.as_ptr()), (&[3.0, 4.0][..], address.add(2)));
        assert!(back.flags().contains(dlpark::DlpackFlags::READ_ONLY));
    }
    Ok(())
}

#[test]
fn a_dlpk_tensor_comes_in_and_goes_back_in_place() -> Outcome {
    let array = array![[1.0f32, 2.0], [3.0, 4.0]];
    let address = array.as_ptr();
    let theirs = dlpk::DLPackTensor::try_from(array)?;
    // SAFETY: the tensor owns its array, and each pointer is given up as it is passed on.
    let back = unsafe {
        let tensor = ManagedTensor::from_raw(theirs.into_raw().as_ptr().cast())?;
        let ours = SharedBuffer::<f32, _>::from_dlpack(&Cpu::new(), tensor)?;
        dlpk::DLPackTensor::from_ptr(ours.transpose().to_dlpack()?.into_raw().cast())
    };
    let view = ArrayView2::<f32>::try_from(back.as_ref())?;
    assert_eq!(
        (view.as_ptr(), view),
        (address, array![[1.0, 3.0], [2.0, 4.0]].view())
    );
    Ok(())
}
