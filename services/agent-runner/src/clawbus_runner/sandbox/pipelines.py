"""Lets a grant of named hosts cover an API call as people write one: over several lines, and piped into `jq`."""

import re
import shlex

from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox.command_prefixes import words

# Each text matches in one way only, and nothing in it starts a program.
_VARIABLE = r"\$(?:[A-Za-z_]\w*(?!\w)|\{[A-Za-z_]\w*\})"
_PLAIN = r"[\w@%+=:,./~^*?\-\x80-\U0010ffff]"
_WORD = rf"""(?:{_PLAIN}|'[^']*'|"(?:[^"$`\\]|\\[\s\S]|{_VARIABLE})*"|{_VARIABLE})+"""
_GAP = r"(?:[ \t]|\\\n)"
_REDIRECTION = rf"(?:2>&1|(?:2?>>?|<)[ \t]*{_WORD})"
_ARGUMENTS = rf"(?:{_GAP}+(?:{_REDIRECTION}|{_WORD}))*"
_FILTER = r"(?:jq|head|tail|grep|cut|uniq|wc|tr|base64)"
_PIPELINE = re.compile(rf"{_WORD}{_ARGUMENTS}(?:{_GAP}*\|(?:{_GAP}|\n)*{_FILTER}{_ARGUMENTS})*", re.ASCII)


def covers_pipeline(grant: Grant, command: str) -> bool:
    """Says whether a command is the grant's own, with at most redirections and filters that run no other program.

    Only a grant of hosts and variables is read so widely. Any other holds for one simple command.
    """
    command, start = command.strip(" \t\n"), words(grant.prefix)
    is_narrow = grant.hosts and grant == Grant(prefix=grant.prefix, hosts=grant.hosts, env=grant.env)
    if not (is_narrow and start and _PIPELINE.fullmatch(command)):
        return False
    return shlex.split(command)[: len(start)] == start
