"""A request for a response, as the Responses API spells it. The server and the library both read it here."""
