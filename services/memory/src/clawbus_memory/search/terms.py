"""Turns text into the terms that keyword search compares."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
RUNS = re.compile(rf"([{UNSPACED}]+)|([^\W_{UNSPACED}]+)")
LONGEST_WORD = 64

COMMON_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about again all also am an and any are as at be been being both but by can could d did do does
        doing for from had has have having he her here hers him his how i if in into is it its just ll m me my
        of on or our re s she should so some such t than that the their them then there these they this those to
        too us ve very was we were what when where which who whom whose why will with would you your
        hello hey hi ok okay please thank thanks yes""",
    )
)
COMMON_CHINESE = re.compile(
    "为什么|什么|怎么样|怎么|如何|哪里|哪些|哪个|多少|是否|请问|你好|您好|谢谢|好的|我们|你们|[的了吗呢吧啊呀是我你]"
)

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_in_use = threading.Lock()


def terms_of(text: str, *, keep_common: bool = False) -> list[str]:
    """Returns the stems of a text's words. Chinese has no spaces, so it gives every character and every pair."""
    terms: list[str] = []
    for unspaced, word in RUNS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word and (keep_common or word not in COMMON_WORDS):
            terms.append(_stem(word[:LONGEST_WORD]))
        elif unspaced:
            for run in [unspaced] if keep_common else COMMON_CHINESE.split(unspaced):
                terms += run
                terms += (run[at : at + 2] for at in range(len(run) - 1))
    return terms


def is_lone_character(term: str) -> bool:
    return len(term) == 1 and term >= "\u3040"


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    plain = word if word.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    with _stemmer_in_use:
        return str(_stemmer.stemWord(plain))
