"""The figures of a report, with a file for each topic."""
