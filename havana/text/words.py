"""Splits a name into words. Stored models hold hashes of these words, so the rules must not change."""

import unicodedata

import regex

# Each ideograph is a word, because Chinese and Japanese have no spaces.
_WORD = regex.compile(r"\p{Han}|(?:(?!\p{Han})[\p{L}\p{N}\p{M}]['’]?)+")  # noqa: RUF001
# Other combining marks, such as the vowels of Thai and Hindi, are part of the spelling.
_ACCENTS_AND_APOSTROPHES = regex.compile("[\u0300-\u036f'’]")  # noqa: RUF001


def split_words(name: str) -> list[str]:
    """Return the words of `name` as they are written, without the punctuation between them."""
    return _WORD.findall(name)


def normalize_words(name: str) -> list[str]:
    """Return the words of `name` in a form in which `Joe's CAFÉ` equals `joes cafe`."""
    return split_words(_ACCENTS_AND_APOSTROPHES.sub("", unicodedata.normalize("NFKD", name).casefold()))
