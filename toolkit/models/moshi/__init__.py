"""Moshi, a full-duplex dialogue model, and its codec Mimi."""
