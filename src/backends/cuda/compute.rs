//! Fused expressions and reductions.
