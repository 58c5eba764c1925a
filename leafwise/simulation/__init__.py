"""Synthetic plans and a simple detector."""
