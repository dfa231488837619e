"""The first stages of every command that maps a model and scores it."""

from functools import cached_property
from typing import Any

from mapper import Deployment, Options
from snn_models.model import Model
from spikeport.analysis.validation.provenance import with_command
from spikeport.analysis.validation.scoring import Scoring
from spikeport.analysis.validation.verdict import Tolerances
from spikeport.commands.calls import Call
from spikeport.commands.options import DataOptions, HostOptions, SpikeOptions, unmapped_model
from spikeport.commands.save import check_deployment_path
from spikeport.data.samples import Samples
from spikeport.data.tasks import task_of
from spikeport.readers.models import Reading, as_model, as_network
from spikeport.reports.folder import planned_files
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
        """For commands that refuse a deployment."""
        return self.samples.settled(unmapped_model(self._model, self.call.name))

    @cached_property
    def _model(self) -> Model | Deployment:
        return as_model(self.call.values["model"], self.reading, self.samples.example)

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
