"""The conformance suite: ``pytest --pyargs snnref.suite --snn-backend BACKEND``."""
