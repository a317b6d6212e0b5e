//! Which buffer layouts a driver can copy to an image as they are.

use super::ImageDescriptor;
use crate::layout::Layout;

/// The spacing of a buffer's rows and slices, when each row is contiguous and they
/// follow each other without overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pitch {
    row_bytes: usize,
    slice_rows: usize,
}

impl Pitch {
    /// The pitch of `image`'s pixels with no gaps.
    pub fn packed(image: &ImageDescriptor) -> Self {
        Self {
            row_bytes: image.width() * image.pixel_size(),
            slice_rows: image.height(),
        }
    }

    /// The pitch of `layout`, which has `image`'s shape, if it has one.
    pub(super) fn of(layout: &Layout, image: &ImageDescriptor) -> Option<Self> {
        let mut strides = [0; 3];
        strides[3 - layout.rank()..].copy_from_slice(layout.strides());
        let [slice, row, pixel] = strides.map(|stride| usize::try_from(stride).ok());
        // The stride of an axis of length 1 means nothing.
        if image.width() > 1 && pixel != Some(1) {
            return None;
        }
        let row = match (image.depth(), image.height()) {
            (1, 1) => image.width(),
            (_, 1) => slice?,
            _ => row?,
        };
        if row < image.width() {
            return None;
        }
        let slice_rows = match image.depth() {
            1 => image.height(),
            _ => slice.filter(|slice| slice.is_multiple_of(row))? / row,
        };
        let row_bytes = row.checked_mul(image.pixel_size())?;
        (slice_rows >= image.height()).then_some(Self {
            row_bytes,
            slice_rows,
        })
    }

    /// The bytes from the start of one row to the start of the next.
    pub fn row_bytes(self) -> usize {
        self.row_bytes
    }

    /// The rows from the start of one slice to the start of the next.
    pub fn slice_rows(self) -> usize {
        self.slice_rows
    }
}
