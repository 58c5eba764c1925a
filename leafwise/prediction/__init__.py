"""Relating what a linac logged to what was planned."""
