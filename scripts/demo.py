"""Set up and run the demo. An argument names the folder to work in."""

import sys

from environment import run

run("cytoarchive", "demo", *sys.argv[1:])
