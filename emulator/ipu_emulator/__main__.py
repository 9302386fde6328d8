import sys

from ipu_emulator.cli import main

sys.exit(main())
