"""`make chaos`: a live desk on two workers, Temporal and Postgres, with everything going wrong in turn."""

import argparse
import asyncio
import logging
import os
import sys
import tempfile
from pathlib import Path

from tests.chaos.run import ACTS, chaos, named_acts
from tests.exchanges.clients import EXCHANGES

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
parser.add_argument("--orders", type=int, default=1000, help="entries and exits; stops come on top")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--exchange", choices=EXCHANGES, default="binance")
parser.add_argument("--without-lookup", action="store_true", help="resend after a lost reply, which must fail the run")
parser.add_argument("--acts", type=named_acts, default=ACTS, help="only these, such as calm,lies,weather+kill")
options = parser.parse_args()
# The run's own connections complain whenever it kills a server.
logging.disable(logging.ERROR)

# Postgres may run as another user, who has to be able to reach its data.
with tempfile.TemporaryDirectory(prefix="steadyhand-chaos-") as folder:
    Path(folder).chmod(0o711)
    os.environ["STEADYHAND_HOME"] = folder
    report = asyncio.run(chaos(Path(folder), **vars(options), say=lambda line: print(line, file=sys.stderr)))
print(report)
sys.exit(1 if report.findings else 0)
