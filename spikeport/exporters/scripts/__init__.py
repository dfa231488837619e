"""What an export holds. These files are copied as they are, and import nothing of ours."""
