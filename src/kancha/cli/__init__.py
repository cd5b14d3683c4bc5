"""The command line: parse, call the HTTP API, print."""
