"""``import poptorch`` gives the stand-in."""

import importlib
import sys

sys.modules[__name__] = importlib.import_module("ipu_impl.poptorch")
