"""The engine for chips that take their events one at a time, and its reference."""
