"""Runs the built ptxstep as a user would."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PTXSTEP_BUILD", ROOT / "build")).resolve()
BINARY = BUILD / "ptxstep"
EXAMPLES = ROOT / "examples"
FIXTURES = ROOT / "tests" / "fixtures"
# Every build shares it, since NVRTC is very slow under a sanitizer.
COMPILE_CACHE = ROOT / "build" / "test-cache"


@dataclass
class Product:
    folder: Path
    device: str
    environment: dict

    def __call__(self, *words, status=0, env=None):
        """Runs a command, checks its exit status, and returns what it printed."""
        words = [str(word) for word in words]
        if words[0] in ("run", "replay") and "--device" not in words:
            words += ["--device", self.device]
        result = subprocess.run(
            [BINARY, *words],
            cwd=self.folder,
            env=os.environ | self.environment | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        allowed = status if isinstance(status, tuple) else (status,)
        assert result.returncode in allowed, f"{words}\n{result.stdout}\n{result.stderr}"
        return result

    def json(self, command, *words, status=0, env=None):
        return json.loads(self(command, "--json", *words, status=status, env=env).stdout)

    def error(self, *words, env=None):
        """The message of a command that must be refused."""
        return self(*words, status=2, env=env).stderr

    def finding(self, *words):
        """The first finding of a command that must have one."""
        return self.json(*words, status=1)["findings"][0]

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, np.ndarray):
            np.save(path, contents)
        else:
            path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        return name

    def spec(self, source, name="k", **fields):
        """Writes NAME.cu and NAME.json, with one thread unless told otherwise."""
        shape = {} if "launches" in fields else {"grid": [1], "block": [1]}
        self.write(f"{name}.cu", source)
        return self.write(f"{name}.json", {"source": f"{name}.cu"} | shape | fields)

    def outputs(self, *words):
        """Runs or replays with --save, and returns each buffer's final contents."""
        shutil.rmtree(self.folder / "saved", ignore_errors=True)
        self(*words, "--save", "saved")
        return {path.stem: np.load(path) for path in (self.folder / "saved").glob("*.npy")}

    def values(self, snapshot, buffer, *words):
        return self.json("show", snapshot, buffer, *words)["contents"]["values"]


def buffers(*names):
    return [{"buffer": name} for name in names]


def verdicts(report):
    return [launch["verdict"] for launch in report["launches"]]


def assert_has(record, **expected):
    assert {key: record.get(key) for key in expected} == expected, record
