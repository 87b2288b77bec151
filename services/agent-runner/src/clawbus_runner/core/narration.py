"""Tells "I'll check the logs" from text that says something. What is in doubt says something."""

import re

LONGEST_BYTES = 300

AGREEING = (
    r"(?:ok(?:ay)?|sure(?: thing)?|alright|got it|on it|certainly|of course|great|good|perfect"
    r"|(?:just )?(?:a|one) (?:moment|second|sec)|好的?|嗯|收到|明白了?|没问题|请?稍等(?:一下|片刻)?)"
)
WORK = (
    "check|look|read|search|fetch|run|sav|writ|open|ask|try|work|updat|start|see|find|get|us|tak|verify|test|"
    "inspect|examin|list|creat|fix|edit|do|not|go|dig|investigat|review|pull|grab|hand"
)
WORK_ZH = "查|看|找|搜|读|试|保存|写|记|运行|执行|打开|获取|确认|处理|整理|问|修改|创建|更新"
ANNOUNCING = (
    r"(?:(?:now|first|next|then|so),? )?"
    r"(?:(?:let me|let['’]s|i['’]ll|i will|i(?:['’]m| am) going to|i need to) (?:(?:just|quickly|first|now|also) )?"
    rf"(?:{WORK})e?\b|(?:i(?:['’]m| am) )?(?!nothing|going|noting)(?:{WORK})[ntb]?ing\b)"
    rf"|(?:现在|接下来|首先|然后)?[，,]?(?:让我|我[先来去再这现马帮需]?|正在)[^，,]{{0,6}}?(?:{WORK_ZH})(?![了到过])"
)
# A figure is content, and so is what follows a colon or "that", as in "Let me note that it is closed".
SENTENCE = re.compile(
    rf"(?:{AGREEING}[,，—\s]*)*(?:(?:{ANNOUNCING})(?:(?! that \w+ \w)[^:：\d]|:(?=\S))*)?[:：]?",
    re.IGNORECASE,
)
SENTENCE_END = re.compile(r"[.!?…]+(?:\s+|\Z)|[。！？\n]+")


def is_narration(text: str) -> bool:
    if len(text) > LONGEST_BYTES or len(text.encode(errors="replace")) > LONGEST_BYTES:
        return False
    return all(SENTENCE.fullmatch(sentence.strip()) for sentence in SENTENCE_END.split(text))
