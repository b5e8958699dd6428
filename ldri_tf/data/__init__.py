"""Tables, and everything computed from them without a model."""
