//! Opaque images in one to three dimensions.
