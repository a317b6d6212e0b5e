"""Runs examples/gpt2, and transformers on the same files."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROGRAM = os.environ["DEVBUF_GPT2"]


class Result(NamedTuple):
    text: str
    logits: np.ndarray  # of every step, end to end


def run(model, prompt, *options):
    command = [PROGRAM, "--model", model, *options, prompt]
    return subprocess.run(list(map(str, command)), capture_output=True, timeout=600)


def ours(model, prompt, tokens, *options):
    with tempfile.TemporaryDirectory() as folder:
        logits = Path(folder, "logits")
        process = run(model, prompt, "--tokens", tokens, "--logits", logits, *options)
        assert process.returncode == 0, process.stderr.decode()
        return Result(process.stdout.decode(), np.fromfile(logits, np.float32))


def theirs(model, prompt, tokens, rounded_to=torch.float32):
    """Greedy, in f32, with the weights first rounded to a type."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(
        model, dtype=rounded_to, attn_implementation="eager"
    ).float()
    output = network.generate(
        **tokenizer(prompt, return_tensors="pt"),
        max_new_tokens=tokens,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = output.sequences[0].tolist()
    if ids[-1] in np.atleast_1d(network.config.eos_token_id):
        ids.pop()
    text = tokenizer.decode(ids, clean_up_tokenization_spaces=False)
    return Result(text + "\n", torch.cat(output.logits).numpy().ravel())


def assert_same(result, expected, tolerance=1e-3):
    assert result.text == expected.text
    np.testing.assert_allclose(result.logits, expected.logits, rtol=0, atol=tolerance)
