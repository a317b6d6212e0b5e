"""An exception gives advice that a Python user can follow."""

import re
from pathlib import Path

import devbuf_demo as demo
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import floats

SOURCE = Path(__file__).parents[2] / "src"


def scale(x):
    return demo.scale(x, 2)


@pytest.mark.parametrize(
    ("call", "refused", "advice", "follow"),
    [
        (scale, jnp.ones(4, "float32"), "np.array(x)", np.array),
        (scale, demo.shared_arange(4), "np.array(x)", np.array),
        (scale, torch.ones(1).expand(4), "clone()", torch.clone),
        (demo.total, np.frombuffer(bytearray(17), "f4", offset=1), "np.array(x)", np.array),
        (
            lambda x: demo.opencl_scale(x, 2),
            floats(4)[::2],
            "np.ascontiguousarray(x)",
            np.ascontiguousarray,
        ),
    ],
)
def test_following_the_advice_works(call, refused, advice, follow):
    with pytest.raises(BufferError) as caught:
        call(refused)
    assert advice in str(caught.value) and "_" not in str(caught.value)
    call(follow(refused))


def test_every_message_that_recommends_a_rust_call_is_reworded():
    texts = {path: path.read_text() for path in SOURCE.rglob("*.rs")}
    reworded = texts.pop(SOURCE / "interop/python/advice.rs")
    endings = tuple(re.findall(r'\(\s*"([^"]+)",', reworded))
    names = set(re.findall(r"\bfn ([a-z]+_\w+)", "".join(texts.values())))
    advised = []
    for path, text in texts.items():
        # The notes are the compiler's.
        code = re.sub(r"(?m)^\s*(//|note =).*|\\\n\s*", "", text)
        for message in re.findall(r'"((?:[^"\\\n]|\\.)*)"', code):
            _, found, advice = message.rpartition("; ")
            words = re.findall(r"\w+", re.sub(r"\{\w*\}", "", advice))
            if found and names.intersection(words) and path.parent.name != "python":
                advised.append(message)
    assert len(advised) > 10
    assert [message for message in advised if not message.endswith(endings)] == []
