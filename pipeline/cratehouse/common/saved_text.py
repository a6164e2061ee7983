"""Small text files as editors save them."""

import codecs


def decode(content: bytes) -> str:
    """UTF-8 with or without a byte-order mark, or UTF-16 with one. Raises `UnicodeDecodeError` for anything else."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
