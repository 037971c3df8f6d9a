"""Runs every benchmark, each in a process of its own. Keep the machine otherwise idle."""

import os
import platform
import subprocess
import sys

import torch

print(f"{platform.platform()}, {os.cpu_count()} cores")
print(f"Python {platform.python_version()}, torch {torch.__version__}", flush=True)
for name in sys.argv[1:] or ("overhead", "stages", "scale", "explorer", "scan", "tune"):
    print(flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
