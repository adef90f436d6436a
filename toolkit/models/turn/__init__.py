"""Models that help to take turns: the voice activity detector, and end-of-turn judges."""
