"""Gemma 4, which hears audio and answers in text."""
