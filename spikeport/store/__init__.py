"""Our own files, which every later release must open."""
