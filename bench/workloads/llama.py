"""Trains a Llama of 0.9 B parameters in bf16, on 8 sequences of 1,024 tokens."""

import sys

import torch
from steps import serve
from transformers import AutoModelForCausalLM, LlamaConfig

VOCABULARY = 32_000
WIDTH = 2048
LAYERS = 16
HEADS = 16


def make_llama() -> torch.nn.Module:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=5504,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
    )
    with torch.device("cuda"):
        model: torch.nn.Module = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model


class Trainer:
    def __init__(self) -> None:
        self.model = make_llama()
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.tokens = torch.randint(VOCABULARY, (8, 1024), device="cuda")

    def step(self) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.model(input_ids=self.tokens, labels=self.tokens).loss
        loss.backward()
        self.optimizer.step()
        return loss.detach()


if __name__ == "__main__":
    serve(Trainer().step, sys.argv[1:])
