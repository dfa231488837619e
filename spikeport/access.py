"""Opening files with clear errors, and writing them whole or not at all."""

import io
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from snn_base.onnx_files import tensors_of
from spikeport.errors import InputError, first_line
from spikeport.file_kinds import Kind, kind_of

PathLike = str | os.PathLike[str]

# No file may unpack to more than this.
MAX_BYTES = 8 << 30


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Parsers of other libraries raise anything at all on a damaged file."""
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}; give the path of {kind}.")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, UnicodeDecodeError) and "text" in kind:
            raise InputError(f"{path} is not UTF-8 text; give {kind}, saved as UTF-8.") from None
        raise _unreadable(path, kind, first_line(error)) from None


def check_kind(path: Path, kind: str) -> Kind | None:
    """Refuse a sound file of another kind, and say where it belongs."""
    found = kind_of(path)
    if found and not (found.mark and found.mark in kind):
        raise InputError(
            f"{path} cannot be read as {kind}: it is {found.what}. {found.advice}."
        ) from None
    return found


def _unreadable(path: Path, kind: str, reason: str) -> InputError:
    """Only a file that we cannot recognise as sound is suspected of being cut short."""
    found = check_kind(path, kind)
    advice = "Check what it holds, and save it again."
    if not found:
        advice = (
            "It is truncated, damaged, or of a kind that we do not know; save or copy it again."
        )
    return InputError(f"{path} cannot be read as {kind} ({reason}). {advice}")


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB; the limit is {MAX_BYTES >> 30} GiB. "
            "Save large data as .npy, which is read a piece at a time."
        )


class InputFiles:
    """The files that a command reads, none of which it may replace or remove."""

    def __init__(self, *sources: Any) -> None:
        """Each source is a path, or a value in memory.

        Of a folder, the IDX files count, and with an ONNX model, so do its files of weights.
        """
        paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
        paths = [path for path in paths if os.path.exists(path)]  # noqa: PTH110 (it may be too long)
        paths += [file for path in paths if path.is_dir() for file in path.glob("*[uU][bB][yY]*")]
        paths += [file for path in paths if is_onnx(path) for file in _side_files(path)]
        self._files = [path for path in paths if path.is_file()]

    def __contains__(self, path: Path) -> bool:
        return path.is_file() and any(map(path.samefile, self._files))

    def check_outputs(self, *outputs: PathLike | None) -> None:
        """Fail before the long work, not after it. No output may replace another, either."""
        taken: set[Path] = set()
        for path in (Path(output) for output in outputs if output is not None):
            if path in self:
                raise InputError(
                    f"{path} is also an input, which would be lost; write to another place."
                )
            check_writable(path)
            if path.resolve() in taken:
                raise InputError(f"Two outputs would be written to {path}; name one otherwise.")
            taken.add(path.resolve())


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _side_files(path: Path) -> set[Path]:
    """The files beside an ONNX model that hold its weights. They can have any name."""
    import onnx

    with reading(path, "an ONNX file"):
        check_size(path, path.stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        entries = (entry for tensor in tensors_of(model) for entry in tensor.external_data)
        return {path.parent / entry.value for entry in entries if entry.key == "location"}


def check_writable(path: PathLike, *, folder: bool = False) -> None:
    path = Path(path)
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise InputError(f"{path} is a {found}; give the path of a {wanted}.")
    start = path if folder else path.parent
    nearest = next(p for p in (start, *start.absolute().parents) if p.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{path} cannot be written: {nearest} is not a writable folder.")


def write(path: PathLike, content: bytes | str) -> None:
    """Replace the file in one step, so that a failure leaves the old one as it was."""
    path = Path(path)
    check_writable(path)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        write_new(draft, content)
        draft.replace(path)
    except OSError as error:
        raise unwritten(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_new(path: Path, content: bytes | str) -> None:
    """Returns once the disk has it all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def unwritten(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path} cannot be written ({first_line(error)}); any earlier version is untouched. "
        "Free some space or choose another path."
    )


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def write_npz(path: PathLike, arrays: Mapping[str, Any]) -> None:
    write(path, npz_bytes(arrays))
