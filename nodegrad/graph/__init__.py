"""A graph as public data: the tape, and what every tool does with it."""
