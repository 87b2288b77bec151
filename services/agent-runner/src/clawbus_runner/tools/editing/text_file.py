"""A text file as lines that can be changed while its BOM, its line endings and all other bytes stay."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest

from clawbus_runner.tools.tool import ToolError

BOM = "\ufeff"
LINE_ENDING = re.compile(r"(\r\n|\r|\n)")
UNDECODED = re.compile("[\udc80-\udcff]")
WORD = re.compile(r"\w+")
PLAIN_MARKS = {
    **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000), " "),
}
MOST_SEARCHED_LINES = 20_000
MOST_COMPARED_LINES = 50
MOST_QUOTED_LINES = 12
LONGEST_QUOTED_LINE = 200
MOST_LISTED_PLACES = 10


class TextFile:
    """The lines of a file. The last is always empty, as if the file ended with a newline."""

    def __init__(self, data: bytes, path: str) -> None:
        if b"\0" in data:
            raise ToolError(f"{path} is not UTF-8 text.")
        text = data.decode(errors="surrogateescape")
        self.path = path
        self._bom = BOM if text.startswith(BOM) else ""
        self._is_utf8 = not UNDECODED.search(text)
        parts = LINE_ENDING.split(text.removeprefix(BOM))
        self.lines, self._endings = parts[::2], parts[1::2]
        self._usual_ending = self._endings[0] if self._endings else "\n"
        self._lacks_last_newline = bool(self.lines[-1])
        if self._lacks_last_newline:
            self.lines.append("")
            self._endings.append(self._usual_ending)
        self._endings.append(self._usual_ending)

    def replace(self, start: int, end: int, lines: Sequence[str]) -> None:
        """Puts new lines in the place of those from `start` up to `end`. They end as the old ones did."""
        if not (self._is_utf8 or "".join(set().union(*lines).difference(*self.lines[start:end])).isascii()):
            raise ToolError(f"{self.path} is not UTF-8, so only ASCII can be put in it. Convert it first.")
        if len(lines) != end - start:
            old = self._endings[start:end] or [self._endings[start]]
            self._endings[start:end] = [old[0]] * (len(lines) - 1) + old[-1:] if lines else []
        self.lines[start:end] = lines

    def encode(self) -> bytes:
        pieces = [piece for pair in zip(self.lines, self._endings, strict=True) for piece in pair][:-1]
        if self._lacks_last_newline and not self.lines[-1]:
            del pieces[-2:]
        return (self._bom + "".join(pieces)).encode(errors="surrogateescape")

    def advice(self, wanted: Sequence[str]) -> str:
        """Tells a model that misquoted some lines what the file has in their likeliest place."""
        if not self.lines[1:]:
            return "The file is empty."
        wanted = [line[:LONGEST_QUOTED_LINE] for line in wanted[:MOST_QUOTED_LINES]]
        lines = [line[:LONGEST_QUOTED_LINE] for line in self.lines[:-1][:MOST_SEARCHED_LINES]]
        longest = max(wanted, key=lambda line: len(line.strip()))
        # Comparing letter by letter is slow, so only the lines with the most words in common are.
        words, distinct = set(WORD.findall(longest)), dict.fromkeys(line.strip() for line in lines)
        likely = nlargest(
            MOST_COMPARED_LINES, distinct, key=lambda line: len(words & set(WORD.findall(line)))
        )
        alike = set(get_close_matches(longest.strip(), likely))
        starts = [max(i - wanted.index(longest), 0) for i, line in enumerate(lines) if line.strip() in alike]
        if not starts or not self._is_utf8:
            return f"{'' if self._is_utf8 else 'The file is not UTF-8. '}Read the file and quote it exactly."

        def quote(start: int) -> str:
            return "\n".join(lines[start : start + len(wanted)])

        best = max(
            starts[:MOST_LISTED_PLACES],
            key=lambda start: SequenceMatcher(None, quote(start), "\n".join(wanted)).ratio(),
        )
        return f"The closest text starts at line {best + 1}:\n{quote(best)}"


def lines_of(text: str) -> list[str]:
    """Splits what a model wrote. `read` shows every line ending as a newline, so that is what it quotes."""
    return text.replace("\r\n", "\n").split("\n")


def loosely(line: str) -> str:
    """Returns a line without the differences that models overlook. Each character keeps its column."""
    return (line if line.isascii() else line.translate(PLAIN_MARKS)).rstrip()


def line_numbers(indexes: Sequence[int]) -> str:
    numbers = [str(index + 1) for index in dict.fromkeys(indexes)]
    listed = ", ".join(numbers[:MOST_LISTED_PLACES]) + (", …" if numbers[MOST_LISTED_PLACES:] else "")
    return f"line{'s' if numbers[1:] else ''} {listed}"
