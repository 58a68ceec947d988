"""The dependencies. The rest of the package's description is in pyproject.toml.

pygraphviz and llvmlite are asked for only where they have wheels, since building them fails on
most computers. Without them, pictures need the system's Graphviz and training stays eager.
Markers say where that is, as far as they can. No marker tells musl, a free-threaded Python, or a
32-bit one on a 64-bit system, so for those we look at the Python that is installing us.
"""

import platform
import sys
import sysconfig

EVERYWHERE = ["numpy>=2.0", "graphviz>=0.20", "tqdm>=4.66", "mpmath>=1.2", "safetensors>=0.4.3"]


def on(*systems):
    """A marker for CPython on any of these (sys_platform, platform_machine)."""
    tests = (f"(sys_platform == '{name}' and platform_machine == '{cpu}')" for name, cpu in systems)
    return f"platform_python_implementation == 'CPython' and ({' or '.join(tests)})"


COMMON = [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64"), ("win32", "AMD64")]
INTEL_MAC, ARM_WINDOWS = ("darwin", "x86_64"), ("win32", "ARM64")
PYGRAPHVIZ = [f"pygraphviz>=2.0.4; {on(*COMMON, INTEL_MAC)}"]
# With no lower bound, since to upgrade llvmlite is to break the numba that pinned it.
LLVMLITE = [
    f"llvmlite; {on(*COMMON)}",
    f"llvmlite<0.46; {on(INTEL_MAC)} and python_version < '3.14'",
    f"llvmlite; {on(ARM_WINDOWS)} and python_version >= '3.12'",
]


def dependencies():
    musl = sys.platform == "linux" and platform.libc_ver()[0] != "glibc"
    if musl or sys.maxsize < 2**32:
        return EVERYWHERE
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        has_llvmlite = sys.version_info >= (3, 14) and platform.machine() != "ARM64"
        return EVERYWHERE + (LLVMLITE if has_llvmlite else [])
    return EVERYWHERE + PYGRAPHVIZ + LLVMLITE


if __name__ == "__main__":
    from setuptools import setup

    setup(install_requires=dependencies())
