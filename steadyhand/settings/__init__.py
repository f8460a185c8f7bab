"""A desk's configuration, as checked values."""
