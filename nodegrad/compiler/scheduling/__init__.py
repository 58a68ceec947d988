"""The order of a program's instructions, and where their results are kept."""
