"""Starts real jobs: torchrun and gloo, on the loopback interface only."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def environment(**extra):
    paths = filter(None, [str(ROOT), str(ROOT / "src"), os.environ.get("PYTHONPATH")])
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "MASTER_ADDR": "127.0.0.1",
        **extra,
    }


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun_command(*arguments, ranks=2):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    address = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [*launcher, *address, *map(str, arguments)]


def torchrun(*arguments, cwd, ranks=2):
    command = torchrun_command(*arguments, ranks=ranks)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=environment(), **pipes) as launcher:
        try:
            output = launcher.communicate(timeout=280)
        finally:
            launcher.terminate()  # unlike a kill, this lets it end its ranks
    return subprocess.CompletedProcess(command, launcher.returncode, *output)


def alarms(trace):
    """The kinds of all that is above a note. No rule may have failed."""
    assert not [each for each in trace.findings if "fault in loaderlens" in each.advice]
    return {each.kind for each in trace.findings if each.severity != "note"}


def finding(trace, kind):
    matching = [each for each in trace.findings if each.kind == kind]
    assert matching, f"no {kind} in:\n{trace!r}"
    return matching[0]
