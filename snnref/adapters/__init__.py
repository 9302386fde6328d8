"""Backends made from torch code, and ready ones that run the real frameworks."""
