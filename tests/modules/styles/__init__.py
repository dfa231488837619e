"""Small networks, written the way that the users of five frameworks write theirs."""
