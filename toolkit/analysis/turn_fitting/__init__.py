"""Fits the default judge and the waiting rule to the pauses in recordings, which label themselves."""
