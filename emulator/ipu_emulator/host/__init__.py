"""Poplar's host API in C++, as a front end to the emulator.

A program built with ``ipu-emulator c++`` records its graph in the serial form, and each of its
engines starts ``server.py``, which runs that graph on the emulator's one executor.
"""
