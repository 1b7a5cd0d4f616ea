"""The service: parse a request, call the Archive, answer."""
