"""A job whose every launch NumPy can work out, and the judges of what is left of its snapshot."""

import json
import os
import random
from dataclasses import dataclass

import numpy as np
from support.product import Product, buffers, verdicts
from support.snapshot_format import Reader

IS_CAMPAIGN = "PTXSTEP_CAMPAIGN" in os.environ
SEED = int(os.environ.get("PTXSTEP_CAMPAIGN", 0))

# Adds to one word. An amount of 0 never ends.
ADD = """.version 8.0
.target sm_80
.address_size 64
.entry add(.param .u64 x, .param .u32 amount) {
  .reg .b64 %x; .reg .b32 %v, %a, %n; .reg .pred %p;
  ld.param.u64 %x, [x]; ld.param.u32 %a, [amount]; setp.eq.u32 %p, %a, 0;
again: ld.u32 %v, [%x]; add.u32 %v, %v, %a; @%p add.u32 %v, %v, 1; st.u32 [%x], %v; @%p bra again;
}
"""


def trials(in_tests, in_campaign):
    return in_campaign if IS_CAMPAIGN else in_tests


@dataclass
class Job:
    """Writes NAME.json, whose launches each add an amount to a word of x."""

    product: Product
    name: str
    x: np.ndarray
    additions: list

    @classmethod
    def of_noise(cls, product, words, launches):
        chance = random.Random(SEED)
        x = np.frombuffer(chance.randbytes(4 * words), np.uint32)
        return cls(product, "job", x, [(chance.randrange(words), 1 + i) for i in range(launches)])

    def __post_init__(self):
        launches = [
            {"grid": 1, "block": 1, "args": [buffers("x")[0] | {"offset": at}, {"u32": amount}]}
            for at, amount in self.additions
        ]
        spec = {
            "source": self.product.write("add.ptx", ADD),
            "buffers": {"x": {"file": self.product.write(f"{self.name}.npy", self.x)}},
            "launches": launches,
        }
        self.spec = self.product.write(f"{self.name}.json", spec)

    def command(self, snapshot):
        return ["run", self.spec, "--device", "cpu", "--force", "-o", str(snapshot)]

    def after(self, launches):
        x = self.x.copy()
        for at, amount in self.additions[:launches]:
            x[at : at + 1] += np.uint32(amount)
        return x

    def judge_remains(self, folder):
        """Checks what a stopped writer left. Returns how many launches and outcomes it holds."""
        if not (folder / "journal.jsonl").exists():
            shown = self.product("show", folder, status=(0, 2))
            assert "corrupt" not in shown.stderr
            return 0, 0

        reader = Reader(folder)
        launches, outcomes = reader.of_type("launch"), reader.of_type("outcome")
        for i, launch in enumerate(launches):
            assert reader.blob(launch["buffers"][0]["contents"]) == self.after(i).tobytes()
        for i, outcome in enumerate(outcomes):
            assert reader.blob(outcome["changed"][0]["contents"]) == self.after(i + 1).tobytes()
        # The next launch may have run. Data from the one after it would mean that one was lost.
        for at, _ in self.additions[len(outcomes) + 1 :][:1]:
            written = self.after(len(outcomes) + 2)[at - at % 4 :][:4]
            assert written.tobytes() not in reader.pack

        is_finished = json.loads((folder / "snapshot.json").read_text())["finished"]
        assert len(outcomes) == len(self.additions) or not is_finished
        report = self.product.json("replay", folder, status=0 if is_finished else 2)
        running = ["not-checked"] * (len(launches) - len(outcomes))
        assert verdicts(report) == ["same"] * len(outcomes) + running
        return len(launches), len(outcomes)
