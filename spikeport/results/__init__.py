"""What commands return, and how each result reads as plain text.

To add a figure to the report:
1. Add it to its record in `records`, with its meaning, and compute it in `spikeport/analysis`. A
   new record also needs a field in `measurements.py`.
2. Give it a line or a table in `topics`. `report.py` orders the topics, `verdict.py` joins the
   opening sentences, and `brief.py` names the lines that only `--verbose` and the page show.
3. Decide before you word. Who wins on energy is an `Outcome`, and what to change is an `Advice`.
   One function turns each into English, and no code edits a finished sentence.
"""
