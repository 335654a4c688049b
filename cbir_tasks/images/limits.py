"""What the decoder accepts. Planning reads this without loading a decoder."""

# Part of every fingerprint: raise it whenever some file decodes to other pixels.
DECODER_VERSION = 1

MAX_PIXELS = 300_000_000
