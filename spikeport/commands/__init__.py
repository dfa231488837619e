"""One function for each command, of the same name.

To add a command:
1. Mark its function `@declared`, and give it options as `declaring.py` describes.
2. Begin with `call = Call(function, locals())`, and pass what it will write to
   `call.input_files().check_outputs`. If it maps and scores a model, `Request(call)` does that,
   reads the model and the data, and records the command in the report.
3. Let its result inherit from `terminal.Printed`, ahead of `Record`, and write `text(verbose)`.
4. Name it in `spikeport/_public.py`, and give it a summary in `spikeport/cli/commands.py` and a job
   in `benchmarks/jobs.py`.
"""
