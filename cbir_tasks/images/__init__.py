"""List a source, and turn bytes into pixels."""
