"""What runs in the worker process: a C++ loop, and the script that serves it."""
