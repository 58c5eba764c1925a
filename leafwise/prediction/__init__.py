"""Learning from a linac's logs how it will deliver a plan."""
