"""Great Expectations suites, and the runner that stops a step on bad data."""
