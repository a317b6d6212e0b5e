"""Small random models, for every device, setting and way of storing."""

import os
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import PROGRAM, assert_same, ours, run, theirs
from transformers import AutoTokenizer, GPT2LMHeadModel

PROMPT = "Héllo"
DEVICES = ["cpu", "opencl", "cuda", "vulkan"]


def assert_like_transformers(model, *options, prompt=PROMPT):
    assert_same(ours(model, prompt, 6, *options), theirs(model, prompt, 6))


@pytest.mark.parametrize("device", DEVICES)
def test_gives_the_tokens_and_logits_of_transformers(tiny, device):
    assert_like_transformers(tiny(), "--device", device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "dtype, rounded_to, tolerance", [("f16", torch.float16, 0.02), ("bf16", torch.bfloat16, 0.15)]
)
def test_16_bits_stay_near_32(tiny, device, dtype, rounded_to, tolerance):
    model = tiny()
    result = ours(model, PROMPT, 1, "--device", device, "--dtype", dtype)
    assert_same(result, theirs(model, PROMPT, 1, rounded_to), tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        *({"activation_function": name} for name in ["gelu", "gelu_fast", "relu", "silu", "tanh"]),
        {"n_inner": 40},
        {"layer_norm_epsilon": 0.5},
        {"scale_attn_weights": False},
        {"scale_attn_by_inverse_layer_idx": True},
        {"tie_word_embeddings": False},
        {"stored_as": torch.float16},
        {"stored_as": torch.bfloat16},
        {"max_shard_size": "30KB"},
    ],
    ids=str,
)
def test_follows_the_checkpoint(tiny, settings):
    assert_like_transformers(tiny(**settings))


@pytest.mark.parametrize("old, new", [("transformer.", ""), ("transformer.wte", "lm_head")])
def test_finds_tensors_under_their_other_names(tiny, old, new):
    model = tiny()
    expected = theirs(model, PROMPT, 6)
    file = model / "model.safetensors"
    save_file({name.replace(old, new): x.clone() for name, x in load_file(file).items()}, file)
    assert_same(ours(model, PROMPT, 6), expected)


def test_fills_every_position(tiny):
    model, prompt = tiny(), ("0123456789" * 16)[:155]
    assert_like_transformers(model, prompt=prompt)
    assert run(model, prompt, "--tokens", 7).returncode == 1


def test_no_tokens_gives_the_prompt(tiny):
    assert ours(tiny(), PROMPT, 0).text == PROMPT + "\n"


@pytest.mark.parametrize("as_list", [False, True])
def test_stops_at_the_end_of_text(tiny, as_list):
    third = int(ours(tiny(), PROMPT, 3).logits[-257:].argmax())
    model = tiny(eos_token_id=[256, third] if as_list else third)
    assert ours(model, PROMPT, 6).logits.size <= 3 * 257
    assert_like_transformers(model)


def test_a_seed_gives_one_text_on_every_device(tiny):
    model = tiny()

    def sample(device, seed):
        return ours(model, PROMPT, 6, "--top-k", 50, "--seed", seed, "--device", device).text

    assert len({sample(device, 1) for device in DEVICES}) == 1
    assert sample("cpu", 1) != sample("cpu", 2)


@pytest.mark.parametrize("temperature", [0.25, 2.0])
def test_draws_follow_the_softmax_of_the_best(tiny, temperature):
    model, draws = tiny(), 400
    logits = theirs(model, PROMPT, 1).logits
    options = ["--top-k", 3, "--temperature", temperature]
    # Lone bytes above 127 all print alike, so a draw is known by the logits that follow it.
    tokenizer = AutoTokenizer.from_pretrained(model)
    best = np.argsort(-logits)[:3]
    after = following_logits(model, tokenizer.encode(PROMPT), best)
    counts = np.zeros(3)
    for seed in range(draws):
        second = ours(model, PROMPT, 2, *options, "--seed", seed).logits[logits.size :]
        counts += np.abs(after - second).max(axis=1) < 1e-3
    assert counts.sum() == draws
    expected = torch.softmax(torch.tensor(logits[best]) / temperature, 0)
    np.testing.assert_allclose(counts / draws, expected, atol=0.07)


def following_logits(model, prompt, tokens):
    ids = torch.tensor([[*prompt, token] for token in tokens])
    return GPT2LMHeadModel.from_pretrained(model)(ids).logits[:, -1].detach().numpy()


def test_a_temperature_near_zero_is_greedy(tiny):
    model = tiny()
    cold = ours(model, PROMPT, 6, "--top-k", 1000, "--temperature", 1e-38)
    assert_same(cold, theirs(model, PROMPT, 6))


def test_speeds_go_to_standard_error(tiny):
    prompt, decoding = run(tiny(), PROMPT, "--tokens", 4).stderr.decode().splitlines()
    assert prompt.startswith("prompt: 6 tokens") and decoding.startswith("decoding: 3 tokens")


def test_a_closed_pipe_ends_it_quietly(tiny):
    reader, writer = os.pipe()
    os.close(reader)
    command = [PROGRAM, "--model", tiny(), PROMPT]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")
