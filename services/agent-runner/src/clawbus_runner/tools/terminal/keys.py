"""Turns tmux's names for keys into what an xterm sends for them."""

import re

ESC = "\x1b"
PLAIN = {"enter": "\r", "tab": "\t", "escape": ESC, "space": " ", "backspace": "\x7f", "btab": f"{ESC}[Z"}
CURSOR = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
FUNCTION = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6} | {
    f"f{key}": number for key, number in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)
}
OTHER_NAMES = {
    "return": "enter",
    "esc": "escape",
    "bspace": "backspace",
    "ic": "insert",
    "dc": "delete",
    "del": "delete",
    "pgup": "pageup",
    "ppage": "pageup",
    "pgdn": "pagedown",
    "npage": "pagedown",
}
MODIFIER = re.compile(r"(\^(?=.$)|(?:c|m|s|ctrl|control|alt|meta|shift)[-+](?=.))", re.IGNORECASE)
SHIFT, ALT, CONTROL = 1, 2, 4
MODIFIER_BITS = {"s": SHIFT, "m": ALT, "a": ALT, "c": CONTROL, "^": CONTROL}


def encode(key: str, *, application_cursor: bool) -> str:
    """Returns what a key such as `Enter`, `C-c` or `S-Up` sends. Anything else is text to type.

    Full-screen programs ask for the `application_cursor` codes, and then ignore the usual ones.
    """
    base, held = key, 0
    while modifier := MODIFIER.match(base):
        base, held = base[modifier.end() :], held | MODIFIER_BITS[modifier[0][0].lower()]
    name = OTHER_NAMES.get(base.lower(), base.lower())
    if letter := (CURSOR | FUNCTION).get(name):
        if held:
            return f"{ESC}[1;{held + 1}{letter}"
        return f"{ESC}{'O' if application_cursor or name in FUNCTION else '['}{letter}"
    if name in NUMBERED:
        return f"{ESC}[{NUMBERED[name]}{f';{held + 1}' if held else ''}~"
    if name not in PLAIN and len(base) != 1:
        return key
    text = PLAIN.get(name, base)
    if held & SHIFT:
        text = PLAIN["btab"] if name == "tab" else text.upper()
    if held & CONTROL and len(text) == 1 and text.isascii():
        text = "\x7f" if text == "?" else chr(ord(text) & 0x1F)
    return ESC + text if held & ALT else text
