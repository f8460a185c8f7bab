"""The command line, with Kraken's counters falling as fast as the test exchange's do by default."""

from console.cli import main
from steadyhand.venues.kraken_budget import CallBudget
from tests.exchanges.kraken import Kraken

if __name__ == "__main__":
    CallBudget.speed = Kraken.speed
    main()
