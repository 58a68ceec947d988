"""From a user's scalar code to machine code.

record -> lower -> program -> schedule -> kernels -> code (LLVM IR) -> machine

`compiled`, `rows` and `training` put these to work for derivatives, `predict` and `fit`.
"""


class CannotCompile(TypeError):
    """Native code could not be trusted to give the eager answer. The message says why."""
