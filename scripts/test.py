"""Set up and run the tests. Arguments go to pytest."""

import os
import sys

from environment import ROOT, run

os.chdir(ROOT)
run("pytest", "-q", "-n", "auto", *sys.argv[1:], extras="dev")
