"""Settings that must be made before a framework is imported."""

import os

if os.environ.get("DEVBUF_REAL_GPU") != "1":
    # Otherwise JAX would take the stand-in for a card.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_ENABLE_X64", "1")
# Left to itself, tvm-ffi compiles an add-on for PyTorch on import.
os.environ.setdefault("TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
