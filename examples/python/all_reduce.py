"""Sums Rust-owned buffers across two processes with torch.distributed, in place.

Run it with `scripts/with-tools python examples/python/all_reduce.py`.
"""

import os
import socket
import tempfile
from datetime import timedelta
from pathlib import Path

import devbuf_demo
import torch
import torch.distributed as distributed
import torch.multiprocessing

PROCESSES = 2


def work(rank: int, rendezvous: str) -> None:
    distributed.init_process_group(
        "gloo", rendezvous, timedelta(seconds=60), world_size=PROCESSES, rank=rank
    )
    buffer = devbuf_demo.arange(4)
    devbuf_demo.scale(buffer, rank + 1)

    tensor = torch.from_dlpack(buffer)
    distributed.all_reduce(tensor)

    in_place = tensor.data_ptr() == devbuf_demo.address(buffer)
    total = devbuf_demo.total(buffer)
    line = f"rank {rank}: {tensor.tolist()}, Rust sums it to {total}, in place: {in_place}\n"
    print(line, end="", flush=True)
    distributed.destroy_process_group()


def main() -> None:
    # The processes meet through a file and talk over loopback, so no other host can join.
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    os.environ["GLOO_SOCKET_IFNAME"] = loopback
    with tempfile.TemporaryDirectory() as folder:
        rendezvous = (Path(folder) / "rendezvous").as_uri()
        torch.multiprocessing.spawn(work, args=(rendezvous,), nprocs=PROCESSES)


if __name__ == "__main__":
    main()
