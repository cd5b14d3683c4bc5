"""What runs a workflow: a pure reducer over records, and a thin runner that acts on what it decides."""
