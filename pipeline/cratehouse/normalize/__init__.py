"""From the bytes of a source to validated tables and rejects."""
