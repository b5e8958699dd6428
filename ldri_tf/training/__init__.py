"""The input pipeline, the optimiser and the training loop."""
