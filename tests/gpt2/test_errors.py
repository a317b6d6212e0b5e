"""Bad input gets a message that says what is wrong, and a failing exit status."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import run


def assert_fails(process, message):
    assert process.returncode in (1, 2)
    assert message in process.stderr.decode()


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file(tiny, name):
    model = tiny()
    (model / name).unlink()
    assert_fails(run(model, "a"), f"there is no {name} in {model}")


def test_a_missing_folder(tmp_path):
    assert_fails(run(tmp_path / "absent", "a"), "there is no folder")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_cut_off_json(tiny, name):
    file = tiny() / name
    file.write_bytes(file.read_bytes()[:100])
    assert_fails(run(file.parent, "a"), f"cannot read {file}")


@pytest.mark.parametrize("end", [0, 5, 100, -1])
def test_cut_off_weights(tiny, end):
    file = tiny() / "model.safetensors"
    file.write_bytes(file.read_bytes()[:end])
    process = run(file.parent, "a")
    assert_fails(process, f"cannot read {file}")
    assert_fails(process, "cut off")


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda x: x.T.contiguous(), "c_fc.weight has the shape [96, 24], but config.json implies"),
        (lambda x: x.to(torch.int8), "model.safetensors: it holds i8"),
        (lambda x: x * torch.nan, "the logits are not finite"),
    ],
)
def test_a_bad_tensor(tiny, change, message):
    file, name = tiny() / "model.safetensors", "transformer.h.1.mlp.c_fc.weight"
    tensors = {name: x.clone() for name, x in load_file(file).items()}
    save_file(tensors | {name: change(tensors[name])}, file)
    assert_fails(run(file.parent, "a"), message)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"model_type": "llama"}, "the model_type is llama"),
        ({"activation_function": "mish"}, "unknown variant `mish`"),
        ({"n_head": 0}, "multiple of n_head"),
        ({"n_head": 5}, "multiple of n_head"),
        ({"n_layer": 3}, "no tensor h.2.ln_1.weight"),
        ({"tie_word_embeddings": False}, "no tensor lm_head.weight"),
        ({"vocab_size": 2**60}, "wte.weight has the shape [257, 24]"),
    ],
    ids=str,
)
def test_a_bad_setting(tiny, settings, message):
    file = tiny() / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    assert_fails(run(file.parent, "a"), message)


def test_a_token_that_the_model_lacks(tiny):
    assert_fails(run(tiny(vocab_size=50), "z"), "the prompt has the token 89")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([""], "the prompt is empty"),
        (["a" * 161, "--tokens", 1], "the prompt is too long: it has 161 tokens"),
        (["a", "--tokens", 2**64 - 1], "the model has 160 positions"),
        (["a", "--device", "abacus"], "abacus"),
        (["a", "--device", "opencl:99"], "opencl:99"),
        (["a", "--top-k", 0], "--top-k"),
        (["a", "--top-k", 2, "--temperature", 0], "expected a number above 0"),
        (["a", "--temperature", 2], "--top-k"),
    ],
)
def test_a_bad_argument(tiny, arguments, message):
    assert_fails(run(tiny(), *arguments), message)
