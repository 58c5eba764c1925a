"""The least-squares fit: every leaf's offset at once from portal images, with no trained model."""
