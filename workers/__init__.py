"""The processes that run a desk: the Temporal worker, and the local Temporal and Postgres servers."""
