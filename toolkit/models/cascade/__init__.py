"""The default engine: speech recognition, then a chat model."""
