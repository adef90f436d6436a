"""Whisper as a streaming recogniser."""
