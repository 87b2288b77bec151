"""Tells "I'll check the logs" from text that says something. What is in doubt says something."""

import re

LONGEST_BYTES = 300

AGREEING = (
    r"(?:ok(?:ay)?|sure(?: thing)?|alright|got it|on it|certainly|of course|great|good|perfect"
    r"|(?:just )?(?:a|one) (?:moment|second|sec)|好的?|嗯|收到|明白了?|没问题|请?稍等(?:一下|片刻)?)"
)
ANNOUNCING = (
    r"(?:(?:now|first|next|then|so),? )?(?:let me|let['’]s|i['’]ll|i will|i(?:['’]m| am) going to|i need to"
    r"|(?:i(?:['’]m| am) )?(?:check|look|read|search|fetch|runn|sav|writ|open|ask|try|work|updat|start)ing\b)"
    r"|(?:现在|接下来|首先|然后)?[，,]?(?:让我|我(?:先|来|去|再|这就|现在|马上|帮|查|看|找|搜|读|试|需要)|正在)"
)
# A colon with text after it brings content, as in "I'll be brief: it is 42".
SENTENCE = re.compile(
    rf"(?:{AGREEING}[,，—\s]*)*(?:(?:{ANNOUNCING})(?:[^:：]|:(?=\S))*)?[:：]?", re.IGNORECASE
)
SENTENCE_END = re.compile(r"[.!?…]+(?:\s+|\Z)|[。！？\n]+")


def is_narration(text: str) -> bool:
    if len(text) > LONGEST_BYTES or len(text.encode(errors="replace")) > LONGEST_BYTES:
        return False
    return all(SENTENCE.fullmatch(sentence.strip()) for sentence in SENTENCE_END.split(text))
