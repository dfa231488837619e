"""What `--out DIR` writes."""

import base64
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from spikeport.access import InputFiles, PathLike, check_writable, npz_bytes
from spikeport.folders import replace_files
from spikeport.reports.canvas import render_both
from spikeport.reports.figures import figures
from spikeport.reports.sweep_figures import TRADEOFF, figure_name
from spikeport.results.comparison import (
    Comparison,
    comparison_csv,
    comparison_tables,
    overview_table,
)
from spikeport.results.report import GLOSSARY, Report, headline, main_lines, report_tables
from spikeport.results.sweep import Sweep, pooled_table, sweep_csv
from spikeport.results.topics import budget, checks, proof
from spikeport.results.tuning import Tuning, trials_table, tuning_lines, tuning_tables

# Files that only some reports have. One left by an earlier run would pass for this run's.
_OPTIONAL = (
    *("energy.csv", "cores.csv", "traffic.csv", "changed.csv", "confusion.csv"),
    *("budget.csv", "budget.pdf", "traces.pdf", "signals.pdf", "finetuning.pdf"),
    *("cores.pdf", "load.pdf", "steps.pdf"),
)
_SPIKES = "spikes.npz"
_PREAMBLE = "% Needs \\usepackage{graphicx}. The host and the data are named in compare.html.\n"
_FILES = {
    "validate": (
        *("report.json", "report.html", "levels.csv", "counts.csv", "raster.pdf", "deviation.pdf"),
        *_OPTIONAL,
    ),
    "compare": (
        *("compare.json", "compare.html", "compare.csv", "compare.tex"),
        *("compare.pdf", "tradeoff.pdf"),
    ),
    "sweep": ("sweep.json", "sweep.html", "sweep.csv", "sweep.tex"),
    "tune": ("tune.json", "tune.html", "tune.csv", "tune.pdf", "tune-energy.pdf"),
}
_FILES["finetune"] = _FILES["validate"]


def planned_files(command: str, out: PathLike | None, save_spikes: bool = False) -> list[Path]:
    """All that a command may write into `out`, which must be a folder that can take them."""
    if out is None:
        return []
    check_writable(out, folder=True)
    return [Path(out) / name for name in (*_FILES[command], *([_SPIKES] if save_spikes else []))]


def write_report(report: Report, out: PathLike, inputs: InputFiles) -> None:
    shown, folder = report_tables(report), Path(out)
    earlier_run = (folder / "report.json").exists()
    files: dict[str, bytes | str] = {f"{table.name}.csv": table.to_csv() for table in shown}
    context = {
        "report": report,
        "glossary": GLOSSARY,
        "lines": main_lines(report),
        "tables": {t.name: t for t in shown},
    }
    files |= _page("report", headline(report), figures(report), context)
    stale = [name for name in _OPTIONAL if name not in files]
    if report.spikes:
        files[_SPIKES] = npz_bytes(report.spikes)
    elif folder / _SPIKES not in inputs and _holds_our_spikes(folder / _SPIKES):
        stale.append(_SPIKES)
    replace_files(folder, files | {"report.json": report.to_json()}, stale if earlier_run else [])


def _holds_our_spikes(path: Path) -> bool:
    """A recording from a chip may well have the same name, and cannot be made again."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"analytic_outputs.npy", "deployed_outputs.npy"} <= set(archive.namelist())
    return False


def write_comparison(comparison: Comparison, out: PathLike) -> None:
    shown = comparison_tables(comparison)
    context = {"comparison": comparison, "overview": overview_table(comparison), "tables": shown}
    context["glossary"] = GLOSSARY
    files = _page("compare", "Comparison of profiles", figures(comparison), context)
    files["compare.csv"] = comparison_csv(comparison)
    files["compare.tex"] = _PREAMBLE + "\n\\medskip\n".join(table.to_latex() for table in shown)
    replace_files(Path(out), files | {"compare.json": comparison.to_json()})


def write_sweep(sweep: Sweep, out: PathLike, inputs: InputFiles) -> None:
    folder, shown, stale = Path(out), pooled_table(sweep), []
    files = _page("sweep", "Sweep", figures(sweep), {"sweep": sweep, "table": shown})
    files["sweep.csv"] = sweep_csv(sweep)
    files["sweep.tex"] = "% Needs \\usepackage{graphicx}.\n" + shown.to_latex()
    with suppress(OSError, ValueError, LookupError, TypeError):  # no earlier sweep, or not ours
        axes = json.loads((folder / "sweep.json").read_bytes())["axes"]
        stale = [f"{name}.pdf" for name in (TRADEOFF, *map(figure_name, axes))]
    inputs.check_outputs(*(folder / name for name in {*files, *stale}))
    replace_files(folder, files | {"sweep.json": sweep.to_json()}, stale)


def write_tuning(tuning: Tuning, out: PathLike) -> None:
    context = {"tuning": tuning, "tables": tuning_tables(tuning), "lines": tuning_lines(tuning)}
    files = _page("tune", f"Tuning for {tuning.profile}", figures(tuning), context)
    files["tune.csv"] = trials_table(tuning, for_csv=True).to_csv()
    stale = _FILES["tune"] if (Path(out) / "tune.json").exists() else ()
    replace_files(Path(out), files | {"tune.json": tuning.to_json()}, stale)


def _page(
    name: str, title: str, drawn: Mapping[str, Any], context: Mapping[str, Any]
) -> dict[str, bytes | str]:
    """The page with its figures inside it, and each figure as a PDF."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spikeport.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    rendered = {key: render_both(figure) for key, figure in drawn.items()}
    images = {key: base64.b64encode(png).decode() for key, (png, _) in rendered.items()}
    page = environment.get_template(f"{name}.html").render(
        title=title, images=images, budget=budget, checks=checks, proof=proof, **context
    )
    return {f"{name}.html": page} | {f"{key}.pdf": pdf for key, (_, pdf) in rendered.items()}
