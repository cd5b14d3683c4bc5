"""Chat and embedding providers, and the names that lead to them."""
