"""The agents as Temporal activities: load, call the library, store."""
