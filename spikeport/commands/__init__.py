"""One function for each command, of the same name."""
