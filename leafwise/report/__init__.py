"""Plots, and pages that load nothing from outside."""
