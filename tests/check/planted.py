"""Programs with one-line bugs to plant. A `# bug:` comment replaces the line of code above it."""

import importlib.util
import runpy
from pathlib import Path


def programs(folder):
    paths = sorted(Path(__file__).with_name(folder).glob("*.py"))
    has_torch = importlib.util.find_spec("torch")
    return [path for path in paths if has_torch or "import torch" not in path.read_text("utf-8")]


def bugs(path):
    """Each as its line's number, the faulty line, and the whole program with it."""
    lines = path.read_text("utf-8").splitlines()
    for k, line in enumerate(lines):
        indent, is_bug, faulty = line.partition("# bug: ")
        if not is_bug:
            number = k + 1
        else:
            changed = [*lines[: number - 1], indent + faulty, *lines[number:]]
            yield number, faulty, "\n".join(changed) + "\n"


def checked(source, path):
    """The report from a program's `check()`, when it is saved at `path`."""
    path.write_text(source, "utf-8")
    return runpy.run_path(str(path), run_name=path.stem)["check"]()
