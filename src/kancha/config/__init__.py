"""The schema of kancha.yaml, and where each value came from."""
