"""examples/gpt2 against transformers and candle, on GPT-2 small in f32.

Each reads a 256-token prompt and then decodes greedily, with a cache of keys and values, and
computes only the last position's logits. Loading is not timed.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from harness import Timing, report, report_limit
from transformers import AutoTokenizer, GPT2LMHeadModel
from transformers.utils import cached_file

MODEL = "openai-community/gpt2"
PROMPT_TOKENS = 256
DECODED_TOKENS = 32
ROUNDS = 9
MIB = 1 << 20


class Run(NamedTuple):
    text: str
    prompt_seconds: float
    token_seconds: float


def build(*arguments: str, **environment: str) -> str:
    """Builds a program, and gives its path."""
    command = ["cargo", "build", "--quiet", "--release", "--message-format=json-render-diagnostics"]
    output = subprocess.check_output([*command, *arguments], env=os.environ | environment)
    messages = map(json.loads, output.splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


class Contest:
    def __init__(self) -> None:
        self.ours = build("--package=gpt2")
        # candle chooses some of its vector code when it is compiled.
        self.candle = build(
            "--manifest-path=benches/candle/Cargo.toml",
            f"--target-dir={Path(self.ours).parents[1] / 'candle'}",
            RUSTFLAGS="-Ctarget-cpu=native",
        )
        self.tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
        self.model: Any = GPT2LMHeadModel.from_pretrained(MODEL)
        squares = " ".join(f"{n} squared is {n * n}." for n in range(60))
        self.prompt: list[int] = self.tokenizer.encode(squares)[:PROMPT_TOKENS]

    def our_command(self) -> list[str]:
        prompt = self.tokenizer.decode(self.prompt)
        return [self.ours, f"--model={MODEL}", f"--tokens={DECODED_TOKENS + 1}", prompt]

    def on_devbuf(self) -> Run:
        process = subprocess.run(self.our_command(), capture_output=True, text=True, check=True)
        prompt_rate, token_rate = map(float, re.findall(r"(\S+) tokens a second", process.stderr))
        return Run(process.stdout.removesuffix("\n"), PROMPT_TOKENS / prompt_rate, 1 / token_rate)

    def on_candle(self) -> Run:
        arguments = [cached_file(MODEL, "model.safetensors"), DECODED_TOKENS + 1, *self.prompt]
        lines = subprocess.check_output([self.candle, *map(str, arguments)]).splitlines()
        return self.summary([(int(token), float(took)) for token, took in map(bytes.split, lines)])

    @torch.inference_mode()
    def on_transformers(self) -> Run:
        """A bare loop, which is faster than `generate`."""
        steps, unread, cache = [], self.prompt, None
        for _ in range(DECODED_TOKENS + 1):
            started = time.perf_counter()
            output = self.model(torch.tensor([unread]), past_key_values=cache, logits_to_keep=1)
            unread, cache = [int(output.logits.argmax())], output.past_key_values
            steps.append((unread[0], time.perf_counter() - started))
        return self.summary(steps)

    def summary(self, steps: list[tuple[int, float]]) -> Run:
        tokens, seconds = zip(*steps, strict=True)
        text = self.tokenizer.decode([*self.prompt, *tokens])
        return Run(text, seconds[0], sum(seconds[1:]) / DECODED_TOKENS)


def compare(contest: Contest, threads: int) -> None:
    os.environ["RAYON_NUM_THREADS"] = os.environ["CANDLE_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    contenders: dict[str, Callable[[], Run]] = {
        "devbuf": contest.on_devbuf,
        "transformers": contest.on_transformers,
        "candle": contest.on_candle,
    }
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    texts = {run.text for runs in rounds for run in runs.values()}
    assert len(texts) == 1, f"the contenders disagree: {texts}"

    label = "1 thread" if threads == 1 else f"{threads} threads"
    for work, field, target in [
        ("decoding a token", "token_seconds", 1.3),
        (f"a {PROMPT_TOKENS}-token prompt", "prompt_seconds", 1.0),
    ]:
        ours, *peers = (
            Timing(name, sorted(getattr(runs[name], field) for runs in rounds)[ROUNDS // 4])
            for name in contenders
        )
        better, worse = sorted(peers, key=lambda peer: peer.seconds)
        report(f"{work}, {label}", ours, better, target)
        report(f"{work}, {label}", ours, worse, None)


def peak_bytes(command: list[str]) -> int:
    """Through a new interpreter, since a child's peak starts at the size of its parent."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], capture_output=True, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script, *command]))


def memory_limit(model: Any) -> float:
    """1.2 times the weights, and the cache, and one layer's activations for the prompt."""
    config = model.config
    cache = 2 * config.n_layer * (PROMPT_TOKENS + DECODED_TOKENS) * config.n_embd
    activations = PROMPT_TOKENS * (9 * config.n_embd + config.n_head * PROMPT_TOKENS)
    return float(4 * (1.2 * model.num_parameters() + cache + activations))


def main() -> None:
    contest = Contest()
    for threads in (1, 2):
        compare(contest, threads)
    peak, limit = peak_bytes(contest.our_command()), memory_limit(contest.model)
    report_limit("peak memory", peak / MIB, limit / MIB, "MiB")


if __name__ == "__main__":
    main()
