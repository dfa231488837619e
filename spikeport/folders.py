"""Replacing several files of a folder in one step, whatever else the folder holds.

The folder itself stays, since it may hold the user's files or be their working directory. For a
moment our files in it become links that all lead through one more link, to the old contents. One
rename points that link at the new contents, and then the links become files again. So the folder
shows all of the old files or all of the new ones, wherever the process dies.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from spikeport.access import check_writable, unwritten, write_new

WORK = ".spikeport.part"


def replace_files(
    folder: Path, files: Mapping[str, bytes | str], stale: Collection[str] = ()
) -> None:
    """Write `files` and remove the `stale` ones, all or none. A list of the files comes last."""
    names, work = [*(name for name in stale if name not in files), *files], folder / WORK
    for name in names:
        check_writable(folder / name)
    absent = [p for p in {folder, *((folder / name).parent for name in files)} if not p.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _alone_in(folder):
            _settle(folder)  # after a process that was killed
            try:
                for name, content in files.items():
                    write_new(work / "new" / name, content)
                _switch(folder, names)
            finally:
                with suppress(OSError):  # links that remain still show one whole version
                    _settle(folder)
    except OSError as error:
        for path in sorted(absent, reverse=True):
            with suppress(OSError):
                path.rmdir()
        raise unwritten(folder, error) from None


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Commands may share a folder. They take turns, where the system has locks."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _switch(folder: Path, names: list[str]) -> None:
    work = folder.resolve() / WORK
    try:
        (work / "shown").symlink_to("old")
    except OSError:
        return _switch_without_links(folder, names)
    for name in names:
        if (folder / name).exists():
            _duplicate(folder / name, work / "old" / name)
    for name in names:
        if (work / "old" / name).exists() or (work / "new" / name).exists():
            (path := folder / name).parent.mkdir(exist_ok=True)
            _point(path, os.path.relpath(work / "shown" / name, path.parent.resolve()), work)
    return _point(work / "shown", "new", work)


def _switch_without_links(folder: Path, names: list[str]) -> None:
    """As on FAT. A kill may then leave files out, among them the last, but it mixes none."""
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)
    for name in names:
        if (new := folder / WORK / "new" / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            new.replace(folder / name)


def _settle(folder: Path) -> None:
    """Turn our links into the files that they show, and tidy up."""
    work = folder / WORK
    if work.is_symlink() or not work.is_dir():
        work.unlink(missing_ok=True)
        return
    for side in (work / "old", work / "new"):
        for name in [path.relative_to(side) for path in side.rglob("*")]:
            path = folder / name
            if not (path.is_symlink() and WORK in path.readlink().parts):
                continue
            if path.exists():
                _duplicate(path, work / "next")
                (work / "next").replace(path)
            else:
                path.unlink()
    shutil.rmtree(work)


def _point(path: Path, target: str, work: Path) -> None:
    (work / "next").symlink_to(target)
    (work / "next").replace(path)


def _duplicate(source: Path, target: Path) -> None:
    """A second name for the same contents needs no room, so it also works on a full disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copy2(source, target)
