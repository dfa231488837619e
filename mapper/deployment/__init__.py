"""What mapping gives: the chip's program and the host's share, and how samples run through them."""
