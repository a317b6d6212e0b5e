//! Arrays, surfaces and textures.
