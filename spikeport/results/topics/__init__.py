"""The words and tables of a report, with a file for each topic."""
