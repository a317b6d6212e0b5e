"""A real model, from the Hugging Face Hub."""

import numpy as np
import pytest
import torch
from support import assert_same, ours, theirs

MODEL = "distilbert/distilgpt2"
PROMPT = "The Eiffel Tower, which stands in the middle of"


@pytest.mark.parametrize("device", ["cpu", "opencl", "vulkan"])
def test_gives_the_tokens_and_logits_of_transformers(device):
    assert_same(ours(MODEL, PROMPT, 20, "--device", device), theirs(MODEL, PROMPT, 20))


def test_a_long_prompt_gives_them_too():
    prompt = " ".join(f"{n} squared is {n * n}." for n in range(60))
    assert_same(ours(MODEL, prompt, 5), theirs(MODEL, prompt, 5))


def test_characters_that_span_tokens_are_printed_whole():
    prompt = "日本語 🦀 日本語 🦀 日本語"
    result = ours(MODEL, prompt, 12)
    assert "🦀" in result.text.removeprefix(prompt)
    assert_same(result, theirs(MODEL, prompt, 12))


@pytest.mark.parametrize(
    "dtype, rounded_to, tolerance", [("f16", torch.float16, 0.1), ("bf16", torch.bfloat16, 0.8)]
)
def test_16_bits_stay_near_32(dtype, rounded_to, tolerance):
    result = ours(MODEL, PROMPT, 1, "--dtype", dtype)
    expected = theirs(MODEL, PROMPT, 1, rounded_to)
    assert_same(result, expected, tolerance)
    assert not np.allclose(result.logits, expected.logits, rtol=0, atol=1e-3)
