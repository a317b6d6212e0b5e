"""examples/autograd has PyTorch's gradients, and learns, on every backend."""

import os
import re
import subprocess

import pytest
import torch
from safetensors.torch import load_file


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl", "vulkan"])
def test_gradients_match_and_the_network_learns(tmp_path, device):
    command = [os.environ["DEVBUF_AUTOGRAD"], device, tmp_path / "first"]
    output = subprocess.check_output(command, text=True)
    losses = [float(loss) for loss in re.findall(r"loss (\S+),", output)]

    saved = load_file(tmp_path / "first")
    weights = [saved[f"weight.{n}"].requires_grad_() for n in range(4)]
    logits = (saved["points"] @ weights[0] + weights[1]).tanh() @ weights[2] + weights[3]
    loss = torch.nn.functional.cross_entropy(logits, saved["labels"])
    for n, gradient in enumerate(torch.autograd.grad(loss, weights)):
        torch.testing.assert_close(saved[f"gradient.{n}"], gradient)
    assert losses[0] == pytest.approx(loss.item(), abs=1e-4)
    assert losses[-1] < 0.15 and output.endswith(("0.97\n", "0.98\n", "1.00\n"))
