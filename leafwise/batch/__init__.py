"""A day's export folder: what each file is, which belong together, and their checks."""
