"""Models that run on a server which the user names."""
