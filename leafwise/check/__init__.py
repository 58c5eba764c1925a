"""Checking a delivery against its plan: what was delivered, each leaf's status, and the verdict."""
