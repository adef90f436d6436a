"""Files: audio, atomic writes, token logs, and text as people save it."""
