"""A team's Markdown files, which never replace what someone wrote."""

from pathlib import Path

from clawbus_common.home import durable
from clawbus_common.home.files import Folders
from clawbus_common.text.i18n import tr
from clawbus_runner.public import read_file

TEMPLATES = Path(__file__).with_name("templates")


def give_role(workspace: Path, team: str, role: str, language: str) -> list[str]:
    """Says which files were left as they are."""
    workspace.mkdir(parents=True, exist_ok=True)
    folders, left = Folders(workspace), []
    for template in sorted((TEMPLATES / language / team / role).iterdir()):
        text, present = _composed(template), read_file(folders, template.name)
        ours = (_composed(each).strip() for each in TEMPLATES.glob(f"*/*/{role}/{template.name}"))
        path = workspace / present.name
        if not path.is_symlink() and (not path.exists() or _is_untouched(path, present.is_template, *ours)):
            _write(folders, present.name, text)
        else:
            offer = workspace / f"{template.stem}.{team}.md"
            durable.create(offer, text)
            left.append(
                tr(
                    "{path} is your own, and stays. The team's text is in {name}, to merge by hand.",
                    path=path,
                    name=offer.name,
                )
            )
    return left


def copy_missing(name: str, language: str, folder: Path) -> None:
    """Copies a folder of templates, except for the files that exist."""
    folder.mkdir(parents=True, exist_ok=True)
    for template in (TEMPLATES / language / name).iterdir():
        durable.create(folder / template.name, template.read_text(encoding="utf-8"))


def _is_untouched(path: Path, is_default: bool, *ours: str) -> bool:
    text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    # The prompt's reader skips a leading comment, which is someone's writing all the same.
    return text in ours or (is_default and not text.startswith("<!--"))


def _composed(template: Path) -> str:
    parts = [template, template.parents[1] / "everyone.md"] if template.name == "AGENTS.md" else [template]
    return "\n".join(part.read_text(encoding="utf-8") for part in parts)


def _write(folders: Folders, name: str, text: str) -> None:
    folders.update(name, lambda _: text.encode())
