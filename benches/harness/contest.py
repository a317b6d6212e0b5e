"""The peers' side of `src/contest.rs`: the same arrays in NumPy, PyTorch and JAX."""

import os
from typing import Any

import ml_dtypes
import numpy as np
import torch


def start_jax(threads: int) -> Any:
    """JAX has no setting for its threads, so the process is held to that many cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def arrays(jax: Any, shape: list[int], dtype: str, seed: int) -> tuple[Any, torch.Tensor, Any]:
    """The values of `Contest::array`."""
    whole = (np.arange(np.prod(shape, dtype=int)) * 7919 + seed * 1237) % 10007
    values = whole % 251 if "int" in dtype else whole / 4096 + 0.25
    values = values.astype(np.float32).reshape(shape)
    array = values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    return array, torch.tensor(values).to(getattr(torch, dtype)), jax.numpy.asarray(array)


def checksum(result: Any) -> float:
    """A sum weighted by position, which changes if elements are out of place."""
    is_tensor = isinstance(result, torch.Tensor)
    values = np.asarray(result.double() if is_tensor else result, dtype=np.float64).ravel()
    return float(values @ (np.arange(values.size) % 1009 + 1))
