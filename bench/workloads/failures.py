"""failures.py token|eager|graph: a real model that goes wrong after 20 good steps.

Just before the bad step it prints the time.
"""

import sys
import time

import torch

GOOD_STEPS = 20


def announce() -> None:
    torch.cuda.synchronize()
    print("bad step at", time.time(), file=sys.stderr, flush=True)


def train_on_a_bad_token() -> None:
    from llama import VOCABULARY, Trainer

    trainer = Trainer()
    for _ in range(GOOD_STEPS):
        trainer.step()
    announce()
    trainer.tokens[3, 500] = VOCABULARY + 7
    trainer.step().item()


def decode_into_a_wild_slot(mode: str) -> None:
    from decode import Decoder

    decoder = Decoder()
    step = decoder.stepper(mode)
    for _ in range(GOOD_STEPS - 1):
        step()
    announce()
    # The host is ahead of the GPU before the fault, and goes on after it.
    step()
    decoder.first_slots[5:6].fill_(1 << 30)
    for _ in range(GOOD_STEPS):
        step()
    torch.cuda.synchronize()


if sys.argv[1] == "token":
    train_on_a_bad_token()
else:
    decode_into_a_wild_slot(sys.argv[1])
