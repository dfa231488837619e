"""Pack this export and its samples as an EBRAINS job. Usage: python pack_job.py x.npy job

EBRAINS's client uploads only the Python files of a folder. So the job is one script, which holds
all the other files. Any further flags, such as --target, are given to run.py on the board.
"""

import argparse
import base64
import io
import json
import zipfile
from pathlib import Path

FOLDER = Path(__file__).parent
MARK = '"""A job that pack_job.py wrote.'
JOB = """{mark} It runs an export of Spikeport on a chip.\"""

import base64, io, os, subprocess, sys, tempfile, zipfile

SAMPLES, FLAGS = {samples!a}, {flags!a}
ARCHIVE = {archive!a}

with tempfile.TemporaryDirectory() as folder:
    zipfile.ZipFile(io.BytesIO(base64.b64decode(ARCHIVE))).extractall(folder)
    paths = [os.path.join(folder, name) for name in ("run.py", SAMPLES)]
    sys.exit(subprocess.call([sys.executable, *paths, "out.npz", "--machine", "board", *FLAGS]))
"""


def packed(samples: Path, flags: list[str]) -> str:
    export = json.loads((FOLDER / "export.json").read_text(encoding="utf-8"))
    archive, name = io.BytesIO(), f"samples/{samples.name}"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
        files.write(samples, name)
        for own in export["files"]:
            files.write(FOLDER / own, own)
    text = base64.b64encode(archive.getvalue())
    return JOB.format(mark=MARK, samples=name, flags=flags, archive=text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("x", type=Path, help="the samples, as for run.py")
    parser.add_argument("job", type=Path, help="the folder to submit")
    given, flags = parser.parse_known_args()
    script = given.job / "run.py"
    try:
        if script.exists() and not script.read_bytes().startswith(MARK.encode()):
            parser.exit(2, f"Error: {script} is not a job, and would be lost; name a new folder.\n")
        text = packed(given.x, flags)
        given.job.mkdir(exist_ok=True)
        script.write_text(text, encoding="utf-8")
    except OSError as error:
        parser.exit(2, f"Error: {error}.\n")
    print(f"Wrote {script}. Submit the folder {given.job}, with the default command.")


if __name__ == "__main__":
    main()
