"""The dashboard. It reads Postgres, and needs Temporal only to pass on a switch at once."""
