"""Tools that the server runs for an agent."""
