"""From many opinions to one."""
