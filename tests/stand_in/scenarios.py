"""Captures the scenarios of program/, and reads what came of it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from support.product import BINARY, BUILD, COMPILE_CACHE, Product, assert_has, verdicts

SOURCES = Path(__file__).parent / "program"
STAND_IN = BUILD / "stand-in"
STATUS_AFTER_FAULT = 3
PATIENCE_SECONDS = 60
WATCH = "--on fault,hang"
IMPATIENT_WATCH = "--on hang --timeout 0.5"


class Scenarios:
    def __init__(self, folder, program, libraries=None):
        self.folder = folder
        self.program = program
        self.started = []
        environment = {
            "PATH": f"{BUILD}:{os.environ['PATH']}",
            "TMPDIR": str(folder),
            "PTXSTEP_CACHE_DIR": str(COMPILE_CACHE),
        }
        if libraries:
            environment["LD_LIBRARY_PATH"] = str(libraries)
        self.ptxstep = Product(folder, "gpu", environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def start(self, command, **options):
        """Standard error goes to a file, which no process that lingers can hold us up by."""
        with open(self.folder / "errors", "a") as errors:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | self.ptxstep.environment,
                text=True,
                start_new_session=True,
                **{"stdout": subprocess.PIPE, "stderr": errors} | options,
            )
        self.started.append(process)
        return process

    def errors(self):
        return (self.folder / "errors").read_text()

    def run_alone(self, scenario):
        return self.start([*self.program, *scenario.split()]).wait(PATIENCE_SECONDS)

    def start_capture(self, scenario, options="", **process_options):
        capture = [BINARY, "capture", "--json", "-o", "s", *options.split()]
        return self.start([*capture, "--", *self.program, *scenario.split()], **process_options)

    def report_of(self, capture, ending=0):
        """Checks that the program, and ptxstep after it, ended so. A signal is negative."""
        output, _ = capture.communicate(timeout=PATIENCE_SECONDS)
        # Shown if the test fails.
        print(self.errors(), output)
        report = json.loads(output)
        if ending is not None:
            assert (report.get("exit_status"), report.get("signal")) == (
                (ending, None) if ending >= 0 else (None, -ending)
            )
            assert capture.returncode == ending
        return report

    def capture(self, scenario, options="", ending=0, **process_options):
        return self.report_of(self.start_capture(scenario, options, **process_options), ending)

    def wait_for(self, announcement):
        """The number in that file, which is usually that of the process that wrote it."""
        path = self.folder / announcement
        wait_until(path.exists, announcement)
        return int(path.read_text())

    def wait_for_pause(self, capture):
        """The number of the program's process."""
        wait_until(lambda: (self.folder / "paused").exists() or capture.poll() is not None, "pause")
        assert capture.poll() is None, self.errors()
        return self.wait_for("paused")

    def let_go(self):
        (self.folder / "go").touch()

    def status_without_supervisor(self, scenario, options):
        """Kills ptxstep while the program pauses. A shell then tells how the program ended."""
        self.program = ["sh", "-c", '"$@"; echo $? > e; mv e ended', "sh", *self.program]
        capture = self.start_capture(scenario, options)
        self.wait_for_pause(capture)
        capture.kill()
        capture.wait()
        self.let_go()
        return self.wait_for("ended")

    def kernels_in(self, snapshot="s"):
        return [launch["kernel"] for launch in self.ptxstep.json("show", snapshot)["launches"]]

    def input_of(self, buffer="arg0", launch=0, snapshot="s"):
        """The one value that a warp's worth of the buffer held before the launch."""
        words = ["--launch", launch, "--before", "--as", "i32[32]"]
        (value,) = set(self.ptxstep.values(snapshot, buffer, *words))
        return value

    def assert_replays_exactly(self, snapshot="s"):
        for device in ("gpu", "cpu"):
            replayed = self.ptxstep.json("replay", snapshot, "--device", device)
            assert set(verdicts(replayed)) == {"same"}

    def assert_fault_repeats(self, kernel, snapshot="s"):
        assert_has(self.ptxstep.finding("replay", snapshot), kernel=kernel, kind="out-of-bounds")

    def assert_caught(self, report, kernel="check"):
        """That kernel alone is blamed, and faults again from the snapshot."""
        assert report["status"] != "ok"
        assert blamed(report) == [(kernel, "out-of-bounds")]
        assert not report.get("suspects")
        assert not report.get("rerun")
        (snapshot,) = report["snapshots"]
        self.assert_fault_repeats(kernel, snapshot)


def blamed(report):
    return [(finding["kernel"], finding["kind"]) for finding in report["findings"]]


def assert_all_clear(report):
    assert_has(report, status="ok", findings=[], snapshots=[], problems=None)
    assert not report.get("suspects")


def assert_cut_short(report):
    assert report["status"] != "ok"
    assert report["problems"]
    assert blamed(report) == []


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for: {what}"
        time.sleep(0.005)


def has_ended(process):
    """Whether a process that is not our child has ended. Nobody may be left to reap it."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    return True
