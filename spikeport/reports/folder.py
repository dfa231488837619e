"""What `--out DIR` writes."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spikeport.files.access import PathLike, write, write_npz
from spikeport.reports import findings, tables, wording
from spikeport.reports.figures import figures, render
from spikeport.tuning.result import Tuning
from spikeport.validation.comparison import Comparison
from spikeport.validation.report import Report

# Files that only some reports have. One left by an earlier run would pass for this run's.
_OPTIONAL = (
    "energy.csv",
    "cores.csv",
    "traffic.csv",
    "budget.csv",
    "budget.pdf",
    "traces.pdf",
    "spikes.npz",
)


def write_report(report: Report, out: PathLike) -> None:
    shown, folder = tables.of_report(report), Path(out)
    earlier_run = (folder / "report.json").exists()
    files: dict[str, bytes | str] = {f"{table.name}.csv": table.to_csv() for table in shown}
    context = {
        "report": report,
        "lines": wording.main_lines(report),
        "tables": {t.name: t for t in shown},
    }
    files |= _page("report", wording.headline(report), figures(report), context)
    _write_all(folder, files | {"report.json": report.to_json()})
    if report.spikes:
        write_npz(folder / "spikes.npz", report.spikes)
    for name in _OPTIONAL if earlier_run else ():
        if name not in files and not (name == "spikes.npz" and report.spikes):
            (folder / name).unlink(missing_ok=True)


def write_comparison(comparison: Comparison, out: PathLike) -> None:
    table = tables.of_comparison(comparison)
    context = {"comparison": comparison, "table": table}
    files = _page("compare", "Comparison of profiles", figures(comparison), context)
    files["compare.csv"] = tables.of_comparison(comparison, for_csv=True).to_csv()
    files["compare.tex"] = table.to_latex()
    _write_all(Path(out), files | {"compare.json": comparison.to_json()})


def write_tuning(tuning: Tuning, out: PathLike) -> None:
    context = {"tuning": tuning, "tables": tables.of_tuning(tuning)}
    files = _page("tune", f"Tuning for {tuning.profile}", figures(tuning), context)
    files["tune.csv"] = tables.trials(tuning, for_csv=True).to_csv()
    _write_all(Path(out), files | {"tune.json": tuning.to_json()})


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
    images = {key: base64.b64encode(render(own, "png")).decode() for key, own in drawn.items()}
    page = environment.get_template(f"{name}.html").render(
        title=title, images=images, findings=findings, **context
    )
    return {f"{name}.html": page} | {f"{key}.pdf": render(own, "pdf") for key, own in drawn.items()}


def _write_all(folder: Path, files: Mapping[str, bytes | str]) -> None:
    for name, content in files.items():
        write(folder / name, content)
