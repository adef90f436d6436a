"""Piper, split into a voice and a codec."""
