"""Text normalisation: what is written, as a person would read it aloud."""
