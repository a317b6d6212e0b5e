"""Inspects the GPU host for `run`, without importing a framework."""

import ctypes
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

NVRTC = "libnvrtc.so.13"
COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)


def load_driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"the CUDA driver is missing: {error}")
    if status := driver.cuInit(0):
        sys.exit(f"the CUDA driver found no usable card (driver code {status})")
    return driver


def print_cards(driver: ctypes.CDLL) -> None:
    def integer(function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        if status := getattr(driver, function)(ctypes.byref(value), *arguments):
            sys.exit(f"{function} failed (driver code {status})")
        return value.value

    version = integer("cuDriverGetVersion")
    print(f"driver: CUDA {version // 1000}.{version % 1000 // 10}")
    for ordinal in range(integer("cuDeviceGetCount")):
        device = integer("cuDeviceGet", ordinal)
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        major, minor = (
            integer("cuDeviceGetAttribute", attribute, device)
            for attribute in COMPUTE_CAPABILITY_ATTRIBUTES
        )
        print(f"card {ordinal}: {name.value.decode()}, sm_{major}{minor}, {memory.value >> 20} MiB")


def print_software() -> None:
    print(f"host: {platform.platform()}, Python {platform.python_version()}")
    packages = {f"{found.name} {found.version}" for found in metadata.distributions()}
    frameworks = (name for name in packages if re.match(r"(numpy|torch|jax|cupy\S*) ", name))
    print("frameworks:", ", ".join(sorted(frameworks)))


def nvrtc_folder() -> str:
    """The folder to add to the library path for NVRTC; empty if the loader finds it already."""
    try:
        ctypes.CDLL(NVRTC)
    except OSError:
        # The wheel comes first, since PyTorch and JAX were built against it.
        wheels = [Path(folder, "nvidia/cu13/lib") for folder in sys.path]
        toolkits = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
        roots = [*map(Path, filter(None, toolkits)), *Path("/usr/local").glob("cuda*")]
        for folder in [*wheels, Path(sys.prefix, "lib"), *(Path(root, "lib64") for root in roots)]:
            if (folder / NVRTC).exists():
                return str(folder)
        sys.exit(f"{NVRTC} is missing: add its folder to LD_LIBRARY_PATH")
    return ""


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["describe"]:
            print_cards(load_driver())
            print_software()
        case ["driver-kind"]:
            print("stand-in" if hasattr(load_driver(), "cuda_sim_live") else "hardware")
        case ["nvrtc-folder"]:
            print(nvrtc_folder())
        case _:
            sys.exit("usage: host.py describe | driver-kind | nvrtc-folder")
