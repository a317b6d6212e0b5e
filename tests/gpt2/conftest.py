import pytest
import torch
from tokenizers import pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer


@pytest.fixture
def tiny(tmp_path):
    """Saves a small random model that has a token for each byte, and gives its folder."""

    def save(stored_as=torch.float32, max_shard_size="1GB", **settings):
        symbols = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<|endoftext|>"]
        vocabulary = {symbol: token for token, symbol in enumerate(symbols)}
        GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(tmp_path)

        sizes = dict(vocab_size=len(symbols), n_positions=160, n_embd=24, n_layer=2, n_head=3)
        ends = dict(bos_token_id=256, eos_token_id=256)
        model = GPT2LMHeadModel(GPT2Config(**sizes | ends | settings))
        torch.manual_seed(0)
        # A new model's biases are 0 and its gains 1, which would hide their misuse.
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.5)
        model.to(stored_as).save_pretrained(tmp_path, max_shard_size=max_shard_size)
        return tmp_path

    return save
