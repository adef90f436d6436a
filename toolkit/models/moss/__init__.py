"""MOSS-TTS-Realtime, a voice that is fed one text token for each frame."""
