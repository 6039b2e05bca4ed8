import sys

from probreward.cli.main import main

sys.exit(main())
