"""Voices (text-to-speech)."""
