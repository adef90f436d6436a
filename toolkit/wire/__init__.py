"""Formats on a socket: Moshi's framing, the Realtime protocol, audio packets and G.711."""
