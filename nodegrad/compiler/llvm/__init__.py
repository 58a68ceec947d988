"""A scheduled program as LLVM IR, and that as machine code."""
