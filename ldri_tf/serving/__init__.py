"""TF Serving's protocol, and its client."""
