import sys

from rltasks.cli import main

sys.exit(main())
