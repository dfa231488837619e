"""Models from the files and objects that users have."""
