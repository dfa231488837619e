"""The engine for chips that run in continuous time, from one event to the next."""
