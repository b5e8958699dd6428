"""How free text becomes words. The SavedModel applies the same rules, so the patterns are in RE2's syntax."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_WORDS = 200
"""Later words are left out."""
WORD_REWRITES = (
    (r"\x{130}", "i"),  # Libraries disagree on the lower case of the dotted I, and of a final sigma.
    (r"[\x{3a3}\x{3c2}]", "\N{GREEK SMALL LETTER SIGMA}"),
    (r"[\p{Han}\p{Hiragana}\p{Katakana}]", r" \0 "),  # These scripts have no spaces, so each character is a word.
    (r"[^\pL\pM\pN]+", " "),
)
"""The steps from a cell to words between spaces, before lower-casing."""


def split_words(text: pa.Array) -> pa.ListArray:
    """Each cell's lower-cased words."""
    distinct = pc.dictionary_encode(text)
    spaced = distinct.dictionary
    for pattern, replacement in WORD_REWRITES:
        spaced = pc.replace_substring_regex(spaced, pattern, replacement)
    spaced = pc.ascii_trim(pc.utf8_lower(spaced), " ")
    words = pc.list_slice(pc.split_pattern(pc.if_else(pc.equal(spaced, ""), None, spaced), " "), 0, MAX_WORDS)
    offsets = np.append(0, np.cumsum(words.value_lengths().fill_null(0)))
    return pa.ListArray.from_arrays(offsets, words.flatten()).take(distinct.indices)
