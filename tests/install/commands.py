import os
import subprocess
import sys

PIP = [sys.executable, "-m", "pip"]


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def for_aarch64(python, glibc):
    """pip's options for a board's wheels."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    platforms = [f"--platform={tag}_aarch64" for tag in tags]
    return ["--only-binary=:all:", "--python-version", python, *platforms]
