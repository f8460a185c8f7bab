"""The web dashboard. Its pages read Postgres, and only its buttons use Temporal."""
