"""Model names per machine, packaging, the promotion gate, promote and roll back."""
