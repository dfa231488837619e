"""What each framework's neurons compute, in the terms of `LeakyLevel`."""
