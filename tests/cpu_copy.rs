//! Copies and fills on the CPU that are large enough to use threads and streamed stores.
//!
//! Random layouts and each instruction set are tested beside the loops, in `src`.

use devbuf::prelude::*;

/// A buffer in which each element is its own row-major position.
fn positions(cpu: &Cpu, shape: &[usize]) -> Result<Buffer<u32, Cpu>> {
    let values: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
    Ok(Buffer::from_slice(cpu, &values)?.into_shape(shape)?)
}

#[test]
fn large_permutations_put_every_element_in_its_place() -> Result<()> {
    // Swapping the last two axes: a matrix, planes to pixels, pixels to planes, and many channels.
    for shape in [
        [1, 1025, 1027],
        [7, 3, 50_177],
        [1, 350_001, 3],
        [6, 63, 3135],
    ] {
        let [_, height, width] = shape;
        for threads in [1, 0] {
            let input = positions(&Cpu::new().with_threads(threads), &shape)?;
            let output = input.view().permute(&[0, 2, 1])?.to_contiguous()?;
            for (index, &value) in output.host()?.iter().enumerate() {
                let (image, within) = (index / (height * width), index % (height * width));
                let origin = (image * height + within % height) * width + within / height;
                assert_eq!(value as usize, origin, "{shape:?} on {threads} threads");
            }
        }
    }
    Ok(())
}

#[test]
fn a_large_fill_repeats_an_element_that_does_not_divide_a_cache_line() -> Result<()> {
    let pixels = Buffer::full(&Cpu::new(), &[1081, 1919], [1u8, 2, 3])?;
    assert!(pixels.host()?.iter().all(|&pixel| pixel == [1, 2, 3]));
    Ok(())
}

#[test]
fn two_threads_write_interleaved_views_without_touching_each_other() -> Result<()> {
    let cpu = Cpu::new();
    let (rows, left, right) = (1100, 1001, 3);
    let source = positions(&cpu, &[left, rows])?;
    let mut both = Buffer::<u32, _>::zeros(&cpu, &[rows, left + right])?;

    let (mut copied, mut filled) = both.view_mut().split_at(1, left)?;
    std::thread::scope(|scope| {
        let filling = scope.spawn(move || filled.fill(u32::MAX));
        copied.copy_from(&source.view().transpose())?;
        filling.join().expect("the fill does not panic")
    })?;

    for (row, values) in both.host()?.chunks(left + right).enumerate() {
        let expected = (0..left)
            .map(|column| (column * rows + row) as u32)
            .chain([u32::MAX; 3]);
        assert!(values.iter().copied().eq(expected), "row {row}");
    }
    Ok(())
}
