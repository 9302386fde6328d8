"""The project's benchmarks: ``python -m bench --help``, or ``pytest bench``."""
