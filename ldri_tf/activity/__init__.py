"""What had happened to each item, topic and user at any moment of a log. Needs no TensorFlow."""
