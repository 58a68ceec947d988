"""Runs every benchmark, or those named, each in a process of its own, and prints Markdown."""

import subprocess
import sys
from pathlib import Path

ALL = ["eager", "checker", "own_code", "pictures"]
ALL += ["native_training", "native_functions", "whole_programs", "scaling"]

if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
