"""Run each guide's program, and put its text, its output and its picture in the guide: python docs/guides.py"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))


def program_of(guide):
    return ROOT / "examples" / f"{guide.stem}.py"


def with_block(text, language, content):
    """The text with this in its first block of a language."""
    return re.sub(rf"(?ms)^```{language}\n.*?^```", lambda _: f"```{language}\n{content}```", text, count=1)


def run(guide, folder):
    """What its program prints, and the picture that it draws."""
    shown = subprocess.check_output([sys.executable, program_of(guide)], cwd=folder, text=True)
    (picture,) = (path for path in Path(folder).iterdir() if path.suffix in (".png", ".svg"))
    return shown, picture


if __name__ == "__main__":
    for guide in GUIDES:
        with tempfile.TemporaryDirectory() as folder:
            shown, picture = run(guide, folder)
            guide.with_name(picture.name).write_bytes(picture.read_bytes())
        text = with_block(guide.read_text(encoding="utf-8"), "python", program_of(guide).read_text(encoding="utf-8"))
        guide.write_text(with_block(text, "text", shown), encoding="utf-8")
