"""How much more memory a container allows. The system grants more than that, and then kills the process."""

import math
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By controller, in cgroup versions 2 and 1: the limit's file, and the line of memory.stat that cannot be reclaimed.
_NAMES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def room_in_container() -> float:
    """The least that this process's control group, or one above it, has left, in bytes. Infinite with no limit."""
    room = math.inf
    for line in _text(_OWN_GROUPS).splitlines():
        _, controller, own = line.split(":", 2)
        if controller in _NAMES:
            limit_file, used_line = _NAMES[controller]
            for group in (Path(own.lstrip("/")), *Path(own.lstrip("/")).parents):
                if (limit := _text(_GROUPS / controller / group / limit_file).strip()).isdecimal():
                    used = dict(map(str.split, _text(_GROUPS / controller / group / "memory.stat").splitlines()))
                    room = min(room, int(limit) - int(used.get(used_line, 0)))
    return room


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
