import sys

from snnref.cli import main

sys.exit(main())
