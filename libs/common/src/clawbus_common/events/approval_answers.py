"""Reads the owner's answer to a request for approval."""

import re
from typing import get_args

from clawbus_common.events.steering import Verdict

SPELLINGS: dict[str, Verdict] = {verdict: verdict for verdict in get_args(Verdict)} | {
    "allow-once": "once",
    "allow-always": "always",
}
YES = (
    r"y|yes|yeah|yep|yup|ok|okay|sure|go ahead|go for it|do it|run it|approved?|allow(?: it)?|proceed|confirm"
    r"|好[的啊呀吧]?|行[啊吧]?|可以[的啊]?|是的?|对|嗯+|同意|批准|允许|确认|没问题|执行吧?|运行吧?|👍|👌|✅"
)
NO = (
    r"n|no|nope|deny|denied|reject|do not|don['’]t(?: run it| do it)?"
    r"|不[行要用好]?|不可以|不同意|不允许|否|别|拒绝|算了|👎|❌"
)
BETWEEN = r"[\s,.!，。！~～\ufe0f]"
POLITE = rf"(?:{BETWEEN}|please|thanks|thank you|请|谢谢)*"
ANSWERS: dict[Verdict, re.Pattern[str]] = {
    "yes": re.compile(rf"{POLITE}(?:(?:{YES}){POLITE}){{1,3}}", re.IGNORECASE),
    "deny": re.compile(rf"{POLITE}(?:(?:{NO}){POLITE}){{1,3}}", re.IGNORECASE),
}
LONGEST_ANSWER = 30


def plain_verdict(text: str) -> Verdict | None:
    """What a message means that is only a yes or a no."""
    if len(text) > LONGEST_ANSWER:
        return None
    return next((verdict for verdict, pattern in ANSWERS.items() if pattern.fullmatch(text)), None)


def begins_with_yes(text: str) -> bool:
    return bool(re.match(rf"\s*(?:{YES}){BETWEEN}", text, re.IGNORECASE))


def verdict_in(word: str) -> Verdict | None:
    return SPELLINGS.get(word.lower()) or plain_verdict(word)


def code_and_rest(argument: str) -> tuple[str | None, str]:
    """Splits what follows `/approve`. The code may stand before or after the verdict, or be left out."""
    words = argument.lower().split()
    code = None if verdict_in(argument) else next((word for word in words if not verdict_in(word)), None)
    return code, " ".join(word for word in words if word != code)
