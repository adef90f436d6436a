"""Recognisers (speech-to-text)."""
