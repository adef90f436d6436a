"""The sockets and the demo page."""
