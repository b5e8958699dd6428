"""The Beam pipeline that turns logs into TFRecords."""
