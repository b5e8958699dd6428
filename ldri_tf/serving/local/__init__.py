"""`ldri serve`: a stand-in for TF Serving."""
