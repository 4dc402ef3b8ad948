"""Holds the prediction against Cilium's operator and Envoy. It runs inside a bench."""

import json
import sys

from tests.data import CHECKOUT


def last_line_of(bench, module, *arguments):
    output = bench.run(sys.executable, "-m", module, *arguments, cwd=CHECKOUT, timeout=3600).stdout
    print(output)
    return json.loads(output.splitlines()[-1])
