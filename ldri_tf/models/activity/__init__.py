"""Activity in TensorFlow ops, which training, offline scores and the SavedModel all run."""
