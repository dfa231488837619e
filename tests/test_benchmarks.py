"""The benchmark of the commands leaves none out."""

from benchmarks.jobs import JOBS
from spikeport.cli.commands import build_app


def test_every_command_is_timed():
    assert set(JOBS) == {command.name for command in build_app([]).registered_commands}
