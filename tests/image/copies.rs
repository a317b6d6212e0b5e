//! What holds for the images of every device.

use std::fmt::Debug;

use devbuf::bytemuck;
use devbuf::image::{Channel, Image, ImageDevice, Pixel};
use devbuf::prelude::*;

const SHAPES: [&[usize]; 7] = [
    &[1],
    &[37],
    &[1, 9],
    &[5, 1],
    &[6, 11],
    &[1, 1, 3],
    &[3, 4, 5],
];

/// Pixels whose bytes differ from their neighbours', are never zero and never form a NaN.
pub fn pattern<T: Pixel>(len: usize) -> Vec<T> {
    let bytes: Vec<u8> = (0..len * size_of::<T>())
        .map(|i| 1 + (i * 7 % 113) as u8)
        .collect();
    bytes
        .chunks_exact(size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
        .collect()
}

/// A buffer whose elements count from 1.
fn counting<D: Device>(device: &D, shape: &[usize]) -> Result<Buffer<u32, D>> {
    let values: Vec<u32> = (1..=shape.iter().product::<usize>() as u32).collect();
    Ok(Buffer::from_slice(device, &values)?.into_shape(shape)?)
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, message: &str) {
    let error = result.unwrap_err().to_string();
    assert!(
        error.contains(message),
        "{error:?} does not mention {message:?}"
    );
}

pub fn every_format_survives_a_round_trip<D: ImageDevice>(device: &D) -> Result<()> {
    fn round_trip<T: Pixel + PartialEq + Debug, D: ImageDevice>(device: &D) -> Result<()> {
        for shape in SHAPES {
            let pixels = pattern::<T>(shape.iter().product());
            let image = match Image::from_slice(device, shape, &pixels) {
                // OpenCL promises only four channels.
                Err(error @ Error::Unsupported { .. })
                    if T::CHANNELS < 4 && D::DEVICE_TYPE == DeviceType::OPENCL =>
                {
                    assert!(error.to_string().contains(&format!("of {}", T::CHANNEL)));
                    continue;
                }
                image => image?,
            };
            assert_eq!(image.to_vec()?, pixels, "{image:?}");
        }
        Ok(())
    }
    round_trip::<u8, D>(device)?;
    round_trip::<[i8; 4], D>(device)?;
    round_trip::<[u16; 2], D>(device)?;
    round_trip::<[i16; 1], D>(device)?;
    round_trip::<[u32; 4], D>(device)?;
    round_trip::<i32, D>(device)?;
    round_trip::<[f16; 4], D>(device)?;
    round_trip::<[f32; 2], D>(device)
}

pub fn a_new_image_is_zero<D: ImageDevice>(device: &D) -> Result<()> {
    // The last three are too large for CUDA to clear in one step, or in equal steps.
    let large: [&[usize]; 3] = [&[1100, 1000], &[7, 500, 400], &[2, 1030, 1024]];
    for shape in SHAPES.into_iter().chain(large) {
        let len = shape.iter().product();
        drop(Image::from_slice(device, shape, &vec![u32::MAX; len])?);
        assert!(
            Image::<u32, D>::zeros(device, shape)?.to_vec()? == vec![0; len],
            "{shape:?}"
        );
    }
    assert_eq!(
        Image::<[u8; 4], D>::zeros_normalized(device, &[2, 3])?.to_vec()?,
        [[0; 4]; 6]
    );
    Ok(())
}

pub fn an_image_describes_itself<D: ImageDevice>(device: &D) -> Result<()> {
    let image = Image::<[u8; 4], D>::zeros_normalized(device, &[2, 3])?;
    let descriptor = image.descriptor();
    assert_eq!(image.shape(), [2, 3]);
    assert_eq!(
        (descriptor.width(), descriptor.height(), descriptor.depth()),
        (3, 2, 1)
    );
    assert_eq!(
        (descriptor.channel(), descriptor.channels()),
        (Channel::U8, 4)
    );
    assert_eq!((descriptor.pixel_size(), descriptor.byte_len()), (4, 24));
    assert!(descriptor.is_normalized());
    assert!(format!("{image:?}").contains("shape: [2, 3]"));
    Ok(())
}

pub fn slices_overwrite_and_receive_the_pixels<D: ImageDevice>(device: &D) -> Result<()> {
    let mut image = Image::<[u8; 4], D>::zeros_normalized(device, &[3, 5])?;
    let (pixels, mut received) = (pattern(15), [[0; 4]; 15]);
    image.write_from(&pixels)?;
    image.read_into(&mut received)?;
    assert_eq!(received[..], pixels);
    Ok(())
}

pub fn any_view_is_copied_both_ways<D: ImageDevice>(device: &D) -> Result<()> {
    type Cut<D> = for<'a> fn(ViewMut<'a, u32, D>) -> Result<ViewMut<'a, u32, D>>;
    fn cuts<D: Device>() -> [Cut<D>; 13] {
        [
            |all| Ok(all),
            |all| all.slice(0, 1..3),
            |all| all.slice(1, 1..4)?.slice(2, 2..7),
            |all| all.slice(1, 2..3),
            |all| all.slice(2, 3..4),
            |all| all.step_by(0, 2)?.step_by(1, 3),
            // The slices are not a whole number of rows apart.
            |all| all.step_by(1, 4),
            |all| all.index_axis(0, 1)?.slice(1, 1..6),
            |all| all.index_axis(0, 2)?.index_axis(0, 3)?.slice(0, 1..),
            |all| all.index_axis(0, 2)?.index_axis(1, 3),
            |all| all.permute(&[1, 0, 2]),
            |all| all.reverse(1),
            |all| all.index_axis(1, 0)?.transpose().reverse(0),
        ]
    }
    let (cpu, shape) = (Cpu::new(), [4, 6, 9]);
    for (cut, cut_on_host) in cuts::<D>().into_iter().zip(cuts::<Cpu>()) {
        let (mut source, mut reference) = (counting(device, &shape)?, counting(&cpu, &shape)?);
        let (view, reference) = (cut(source.view_mut())?, cut_on_host(reference.view_mut())?);
        let image = Image::from_buffer(&view)?;
        assert_eq!(image.shape(), reference.shape());
        assert_eq!(image.to_vec()?, reference.to_vec()?, "from {view:?}");

        let (mut target, mut expected) =
            (Buffer::zeros(device, &shape)?, Buffer::zeros(&cpu, &shape)?);
        image.copy_to(&mut cut(target.view_mut())?)?;
        cut_on_host(expected.view_mut())?.copy_from(&reference)?;
        assert_eq!(target.to_vec()?, expected.to_vec()?, "to {view:?}");
    }
    Ok(())
}

pub fn a_broadcast_view_fills_an_image<D: ImageDevice>(device: &D) -> Result<()> {
    let row = counting(device, &[3])?;
    assert_eq!(
        Image::from_buffer(&row.view().broadcast(&[2, 2, 3])?)?.to_vec()?,
        [1, 2, 3].repeat(4)
    );
    Ok(())
}

pub fn pixels_at_an_odd_address_are_copied<D: ImageDevice>(device: &D) -> Result<()> {
    let bytes = Buffer::from_slice(device, &[0u8, 1, 2, 3, 4, 5, 6, 7, 8])?;
    let image = Image::from_buffer(&bytes.view().slice(0, 1..)?.reinterpret::<[u8; 4]>()?)?;
    assert_eq!(image.to_vec()?, [[1, 2, 3, 4], [5, 6, 7, 8]]);
    let mut target = Buffer::<u8, D>::zeros(device, &[11])?;
    image.copy_to(&mut target.view_mut().slice(0, 3..)?.reinterpret::<[u8; 4]>()?)?;
    assert_eq!(target.to_vec()?, [0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8]);
    Ok(())
}

pub fn an_image_reaches_dlpack_through_a_buffer<D: ImageDevice + DlpackExport + DlpackImport>(
    device: &D,
) -> Result<()> {
    let pixels = pattern::<[u8; 4]>(6);
    let image = Image::from_slice(device, &[2, 3], &pixels)?;
    let channels = image
        .to_buffer()?
        .into_reinterpreted::<u8>()?
        .into_shape(&[2, 3, 4])?;
    drop(image);
    let tensor: ManagedTensor = channels.into_dlpack()?;
    let imported = SharedBuffer::<u8, D>::from_dlpack(device, tensor)?;
    assert_eq!(imported.shape(), [2, 3, 4]);
    assert_eq!(imported.to_vec()?, pixels.as_flattened());
    Ok(())
}

pub fn a_bad_shape_is_refused<D: ImageDevice>(device: &D) -> Result<()> {
    let zeros = |shape: &[usize]| Image::<u32, D>::zeros(device, shape);
    assert_refused(zeros(&[]), "expected 1, 2 or 3 axes");
    assert_refused(zeros(&[1, 2, 3, 4]), "expected 1, 2 or 3 axes");
    assert_refused(
        zeros(&[4, 0]),
        "the shape is [4, 0], expected at least one pixel",
    );
    assert!(matches!(
        zeros(&[usize::MAX, 2]),
        Err(Error::Invalid { .. })
    ));
    for rank in 1..=3 {
        let limits = &device.max_image_extent(rank)?[3 - rank..];
        for axis in 0..rank {
            let mut shape = vec![1; rank];
            shape[axis] = limits[axis];
            assert_eq!(zeros(&shape)?.shape(), shape);
            shape[axis] += 1;
            assert_refused(zeros(&shape), &format!("expected at most {limits:?}"));
        }
    }
    Ok(())
}

pub fn a_mismatched_copy_changes_nothing<D: ImageDevice>(device: &D) -> Result<()> {
    let pixels = [9, 8, 7, 6, 5, 4];
    assert_refused(
        Image::<u32, D>::from_slice(device, &[2, 2], &pixels),
        "has 6 pixels, expected 4",
    );
    let mut image = Image::from_slice(device, &[2, 3], &pixels)?;
    let mut buffer = counting(device, &[3, 2])?;
    assert_refused(
        image.write_from(&[1; 5]),
        "has 5 pixels, expected 6 for shape [2, 3]",
    );
    assert_refused(image.read_into(&mut [1; 7]), "has 7 pixels, expected 6");
    assert_refused(
        image.copy_from(&buffer),
        "has shape [3, 2], expected [2, 3]",
    );
    assert_refused(
        image.copy_to(&mut buffer),
        "has shape [3, 2], expected [2, 3]",
    );
    assert_eq!(image.to_vec()?, pixels);
    assert_eq!(buffer.to_vec()?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}

pub fn an_image_works_and_drops_on_another_thread<D: ImageDevice>(device: &D) -> Result<()> {
    let image = Image::from_buffer(&counting(device, &[2, 2])?)?;
    let buffer = std::thread::spawn(move || image.to_buffer())
        .join()
        .unwrap()?;
    assert_eq!(buffer.to_vec()?, [1, 2, 3, 4]);
    Ok(())
}

/// `other` shares `device`'s context, and has its own stream or queue.
pub fn copies_are_ordered_across_queues<D: ImageDevice>(device: &D, other: &D) -> Result<()> {
    let mut image = Image::<u32, D>::zeros(device, &[64, 64])?;
    let (mut source, mut target) = (
        Buffer::zeros(other, &[64, 64])?,
        Buffer::zeros(other, &[64, 64])?,
    );
    for round in 1..5 {
        source.fill(round)?;
        image.copy_from(&source)?;
        source.fill(0)?;
        target.fill(0)?;
        image.copy_to(&mut target)?;
        image.copy_from(&source)?;
        assert_eq!(target.to_vec()?, [round; 64 * 64]);
    }
    Ok(())
}

/// `other` is in another context than `device`.
pub fn a_buffer_of_another_context_is_refused<D: ImageDevice>(device: &D, other: &D) -> Result<()> {
    let (mut image, mut buffer) = (
        Image::<u32, D>::zeros(device, &[4])?,
        counting(other, &[4])?,
    );
    assert_refused(image.copy_from(&buffer), "the buffer is in another context");
    assert_refused(
        image.copy_to(&mut buffer),
        "the buffer is in another context",
    );
    Ok(())
}

/// Makes a test of each function above that takes one device.
macro_rules! tests_for {
    ($device:expr) => {
        crate::copies::tests_for!($device =>
            every_format_survives_a_round_trip
            a_new_image_is_zero
            an_image_describes_itself
            slices_overwrite_and_receive_the_pixels
            any_view_is_copied_both_ways
            a_broadcast_view_fills_an_image
            pixels_at_an_odd_address_are_copied
            an_image_reaches_dlpack_through_a_buffer
            a_bad_shape_is_refused
            a_mismatched_copy_changes_nothing
            an_image_works_and_drops_on_another_thread
        );
    };
    ($device:expr => $($name:ident)+) => {$(
        #[test]
        fn $name() -> devbuf::Result<()> {
            $device.map_or(Ok(()), |device| crate::copies::$name(&device))
        }
    )+};
}

pub(crate) use tests_for;
