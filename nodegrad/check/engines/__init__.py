"""Marking someone's own micrograd-style class, with small expressions that each try one thing."""
