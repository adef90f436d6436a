"""What is said on each socket. Every protocol is a `Handler` on a `Channel`."""
