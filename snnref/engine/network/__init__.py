"""Whole networks: how they lie in memory, and the program for a training step."""
