"""A deployment as a NIR graph."""
