"""The stages that commands share which map a model and score it."""

from functools import cached_property
from typing import Any

from hardware_profiles import Profile
from mapper import Deployment, Options
from mapper.calibration import Calibration
from mapper.kinds import checked_profile
from snn_models.model import Model
from snn_models.origin import Task
from spikeport.analysis.validation.provenance import with_command
from spikeport.analysis.validation.scoring import Scoring
from spikeport.analysis.validation.verdict import Tolerances, raise_failures
from spikeport.commands.calls import Call
from spikeport.commands.options import (
    DataOptions,
    HostOptions,
    SpikeOptions,
    check_unchanged,
    profile_for,
)
from spikeport.commands.save import check_deployment_path, save
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated, task_of
from spikeport.errors import InputError, warn
from spikeport.readers.models import Reading, as_model, as_network
from spikeport.reports.folder import planned_files, write_report
from spikeport.results.report import Report


class Request:
    """The option values of such a call. They and the outputs are checked before any long work."""

    def __init__(self, call: Call, **spike_options: Any) -> None:
        self.call, self.reading = call, call.gathered(Reading)
        self._options = call.gathered(Options, steps=None)
        self.samples = call.gathered(DataOptions, task=self.reading.task(call.values["task"]))
        self.spikes = call.gathered(SpikeOptions, **spike_options)
        self.tolerances = call.gathered(Tolerances)
        self.hosting = call.gathered(HostOptions)
        check_deployment_path(output := call.values.get("output"))
        planned = planned_files(call.name, call.values["out"], bool(call.values.get("save_spikes")))
        self.inputs = call.input_files()
        self.inputs.check_outputs(output, *planned)

    @property
    def options(self) -> Options:
        return self.reading.for_mapping(self._options, self._model)

    def given(self) -> Model | Deployment:
        return self.samples.settled(self._model)

    def network(self) -> Model:
        """For commands that make mappings of their own, without a deployment's corrections."""
        if isinstance(given := self._model, Deployment):
            raise InputError(
                f"{self.call.name} takes a model, and a deployment, mapped to "
                f"{given.profile.name}, cannot be mapped anew. Score it with validate, or give the "
                "model, which in Python is spikeport.load(DEPLOYMENT).source.network."
            )
        return self.samples.settled(given)

    @cached_property
    def _model(self) -> Model | Deployment:
        return as_model(self.call.values["model"], self.reading, self.samples.example)

    def chip(self, given: Model | Deployment) -> Profile:
        """The one to run on, if the mapping options suit it. A deployment takes none."""
        chip = profile_for(given, profile := self.call.values["profile"])
        if isinstance(given, Model):
            checked_profile(given, chip, self.options)
        else:
            check_unchanged(given, profile, self.options)
        return chip

    def calibrated(
        self, given: Model | Deployment, samples: Samples, task: Task, scored: Samples
    ) -> Calibration:
        """A task that only the number of outputs suggested is not one to remember."""
        stated = task if self.samples.task or scored.y is not None else None
        options = self.options if isinstance(given, Model) else given.known_source.options
        return calibrated(as_network(given), samples, options, stated)

    def scoring(self, given: Model | Deployment, scored: Samples) -> Scoring:
        task = task_of(given, scored, self.samples.task)
        self.tolerances.check_task(task)
        return Scoring(task, self.options.seed, self.spikes.chips)

    def priced(self, scoring: Scoring, given: Model | Deployment, scored: Samples) -> Scoring:
        return self.hosting.applied_to(scoring, as_network(given), scored)

    def signed(self, report: Report) -> Report:
        """With the command that repeats the run, and the hashes of the files that it read."""
        command = self.call.command_line(baseline_energy=self.hosting.baseline_energy)
        return with_command(report, command, self.call.paths_read())

    def delivered(self, deployment: Deployment, report: Report) -> Report:
        """Write all that was asked for, and only then raise if the report fails a check."""
        report = self.tolerances.judged(self.signed(report))
        output, out, on_report = map(self.call.values.get, ("output", "out", "on_report"))
        if output is not None:
            save(deployment, output)
        if out is not None:
            write_report(report, out, self.inputs)
        warn(report.warnings)
        if on_report:
            on_report(report)
        raise_failures(report)
        return report
