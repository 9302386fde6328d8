"""What ``python -m ipu_impl.poptorch`` puts last on the path, where spawned workers see it too."""
