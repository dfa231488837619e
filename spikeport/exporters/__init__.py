"""Deployments as folders that other simulators run without Spikeport.

To add an exporter:
1. Write `scripts/run_NAME.py`, which imports only NumPy, its simulator and `host.py`. It is copied
   as it is, so all that depends on the network comes from `parameters.npz`.
2. Write a function that fills a `Draft` with what the target holds. For the rest it calls
   `draft.lacks`, which refuses unless `--approximate` is given.
3. List it in `targets.py`, which tries each way out of a refusal before it offers it. Run it
   through `--verify` in `tests/exporters/test_export.py`.
"""
