"""LFM3-Audio, which hears audio and answers in text and speech frames."""
