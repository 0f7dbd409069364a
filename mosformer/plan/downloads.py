"""The archives that have yet to arrive."""

from pathlib import Path

from mosformer.config.dataset import Download
from mosformer.plan.data import PlannedData
from mosformer.plan.plan import Plan


def missing_downloads(plan: Plan, data: PlannedData) -> dict[Path, Download]:
    needed = [archive for fold in plan.folds_of(data) if not fold.is_read for archive in fold.label_archives]
    needed += [archive for steps in plan.steps_of(data) if not steps.is_read for archive in steps.archives]
    needed += data.archives(data.input_names(data.pending), "videos")
    return {path: download for path, download in data.downloads.items() if str(path) in needed and not path.exists()}


def download_notice(plan: Plan) -> str:
    """Say what is about to be downloaded, with its licences and its size."""
    lines, total = [], 0
    for data in plan.data.values():
        if downloads := missing_downloads(plan, data):
            size = sum(download.expected_bytes or 0 for download in downloads.values())
            amount = f"{size / 1e9:.1f} GB" if size else "size unknown"
            licence = data.dataset.licence or "not stated"
            lines.append(f"{data.name} ({amount}, licence {licence}) to {data.location.places[0]}")
            total += size
    return f"To download, {total / 1e9:.1f} GB in all: {'; '.join(lines)}." if lines else ""
