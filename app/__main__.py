"""`python -m app MODEL` is `retail-uda app MODEL`."""

import sys

from retail_uda.cli import main

main(["app", *sys.argv[1:]])
