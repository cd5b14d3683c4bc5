"""Documents: parse, chunk, index and search."""
