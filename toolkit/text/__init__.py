"""Text as it streams: tokens, phrases and the spoken form. How it is split changes nothing."""
