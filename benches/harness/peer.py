"""Serves the requests of `src/python.rs`: a line of JSON in, a number out."""

import json
import sys
import timeit
from typing import Any

import numpy as np
import torch


def serve() -> None:
    names: dict[str, Any] = {"np": np, "torch": torch}
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        request = json.loads(line)
        reply = 0.0
        if "time" in request:
            reply = timeit.timeit(request["time"], number=request["calls"], globals=names)
        elif "evaluate" in request:
            reply = float(eval(request["evaluate"], names))
        else:
            exec(request["run"], names)
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    serve()
