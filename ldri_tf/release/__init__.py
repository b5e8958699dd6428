"""From an export to the live model: drift, the gate, push and rollback."""
