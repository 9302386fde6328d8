"""The process of one entry. :func:`snnref.benchmarking.race` starts it."""

from snnref.benchmarking.runners import serve

if __name__ == "__main__":
    serve()
