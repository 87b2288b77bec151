"""Puts symlinks where a command expects folders that lie elsewhere, such as ~/code/shop and projects/site.

The confined process itself makes them, so a path that an earlier command has tampered with leads nowhere new.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path


def make(links: dict[str, str]) -> None:
    """Makes each link. Files of the agent's own that are in its place are renamed, and the command is told."""
    for name, target in links.items():
        link = Path(name)
        with suppress(OSError):
            if link.resolve() == Path(target):
                continue
            # A link that an earlier task's wider grant has left.
            for above in link.parents:
                if above.is_symlink() and Path(target).is_relative_to(above.readlink()):
                    above.unlink()
            if link.is_symlink():
                link.unlink()
            elif link.exists():
                _clear(link)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def keep_work(new: Path, lasting: Path, links: dict[str, str]) -> None:
    """Moves what a command has saved in a HOME that ends with it, but for its settings, to the lasting one."""
    for entry in new.glob("[!.]*"):
        # A program that saves by renaming has put its file in the place of the link.
        is_saved_anew = links.get(str(entry)) == str(lasting / entry.name) and not entry.is_symlink()
        if is_saved_anew or not any(Path(link).is_relative_to(entry) for link in links):
            with suppress(OSError):
                entry.rename(lasting / entry.name)


def _clear(place: Path) -> None:
    """Takes away a folder that holds only links of narrower grants, and renames anything else."""
    for parent, folders, files in os.walk(place, topdown=False):
        for entry in (Path(parent, name) for name in (*folders, *files)):
            if entry.is_symlink() and entry.readlink().match(str(entry.relative_to(place.parent))):
                entry.unlink()
        with suppress(OSError):
            Path(parent).rmdir()
    if place.exists():
        aside = place.rename(f"{place}.own-{os.urandom(2).hex()}")
        os.write(2, os.fsencode(f"[{place} now leads to the real folder. What you had there is {aside}.]\n"))


# On macOS only a new program can be confined, so this runs as a lone file there.
if __name__ == "__main__":
    make(json.loads(sys.argv[1]))
