"""An exchange that exists only on paper, with state of its own, apart from the ledger."""
