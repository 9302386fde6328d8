import importlib.util

# Where PopTorch is installed there is no stand-in to test, and without torch there is neither.
if importlib.util.find_spec("poptorch") or not importlib.util.find_spec("torch"):
    collect_ignore_glob = ["test_*.py"]
