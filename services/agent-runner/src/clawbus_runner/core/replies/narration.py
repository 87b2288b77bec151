"""Tells "I'll check the logs" from text that says something. What is in doubt says something."""

import re

LONGEST_BYTES = 300

AGREEING = (
    r"(?:ok(?:ay)?|sure(?: thing)?|alright|got it|on it|certainly|of course|great|good|perfect"
    r"|(?:just )?(?:a|one) (?:moment|second|sec)|好的?|嗯|收到|明白了?|没问题|请?稍等(?:一下|片刻)?)"
)
WORK = (
    "check|look|read|search|fetch|run|save|write|open|ask|try|update|start|see|find|get|take a|verify|test|"
    "inspect|examine|list|create|fix|edit|do|note|dig|investigate|review|pull|grab"
)
AT_WORK = "checking|looking|reading|searching|fetching|running|saving|writing|opening|updating|working on"
WORK_ZH = "查|看|找|搜|读|试|检查|保存|写|记|运行|执行|打开|获取|确认|处理|整理|问问|修改|创建|更新"
# A figure, a second clause and what follows a colon are content, as in "Let me note that it is closed".
OBJECT = r"(?:(?! (?:because|but|that \w+ \w))[^:：,，;；\d]|:(?=\S))*"
ANNOUNCING = (
    r"(?:(?:now|first|next|then|so),? )?(?:"
    r"(?:let me|let['’]s|i['’]ll|i will|i(?:['’]m| am) going to|i need to) (?:(?:just|quickly|first|now|also) )?"
    rf"(?:{WORK})\b{OBJECT}"
    rf"|(?:i(?:['’]m| am) )?(?:{AT_WORK})(?: (?!(?:is|are|was|will|shows)\b)[^\s:,\d]+){{0,4}})"
    r"|(?:现在|接下来|首先|然后)?[，,]?(?:让我|正在|我(?=[先来去再这现马帮需查看找搜试]))"
    rf"(?:先|来|去|再|这就|现在|马上|帮[你您]|需要)*(?:{WORK_ZH})(?![了到过着见]){OBJECT}"
)
SENTENCE = re.compile(rf"(?:{AGREEING}[,，—\s]*)*(?:{ANNOUNCING})?[:：]?", re.IGNORECASE)
SENTENCE_END = re.compile(r"[.!?…]+(?:\s+|\Z)|[。！？\n]+")
HANDING_OVER = re.compile(
    r"\bI(?:['’]ve| have)? (?:asked|sent|handed|delegated|started)\b|已经?(?:让|请|交给|派)", re.IGNORECASE
)


def is_narration(text: str) -> bool:
    return is_short(text) and all(SENTENCE.fullmatch(each.strip()) for each in SENTENCE_END.split(text))


def is_short(text: str) -> bool:
    return (
        len(text) <= LONGEST_BYTES
        and len(text.encode(errors="replace")) <= LONGEST_BYTES
        and text.count("\n") < 2
    )


def outlasts_the_work(text: str) -> bool:
    """Whether an answer that is given while delegated work goes on says more than that it does."""
    if not is_short(text):
        return True
    others = (each for each in SENTENCE_END.split(text) if not HANDING_OVER.search(each))
    return bool(HANDING_OVER.search(text)) and not all(map(is_narration, others))
