import subprocess


def capture(ptxstep, *command, options=(), output="s", status=0):
    """Captures a program, and checks that it prints and exits as it does on its own."""
    alone = subprocess.run(command, cwd=ptxstep.folder, capture_output=True, text=True, check=False)
    assert alone.returncode == status, alone.stderr
    captured = ptxstep("capture", "-o", output, *options, "--", *command, status=status)
    assert captured.stdout == alone.stdout
    return captured.stderr


def launches(ptxstep, snapshot="s"):
    return ptxstep.json("show", snapshot)["launches"]
