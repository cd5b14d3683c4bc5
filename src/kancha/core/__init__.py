"""The shared words: items, events, errors, protocols and the plugin registry."""
