"""Samples, their medians, and the tables that show them."""

from dataclasses import dataclass, field
from statistics import median

from procedures import Sample
from rows import Row, Target


@dataclass(frozen=True)
class Metric:
    unit: str
    more_is_better: bool = False


METRICS = {
    "rate": Metric("messages a second", True),
    "fill": Metric("messages a second in", True),
    "drain": Metric("messages a second out", True),
    "ceiling": Metric("messages a second at which the client alone would fill every core", True),
    "cpu": Metric("µs of broker CPU a message"),
    "p99": Metric("ms to delivery, p99"),
    "stall": Metric("ms to delivery, longest"),
    "seek": Metric("ms to the first message"),
    "stored": Metric("bytes on disk for each byte of body"),
    "seconds": Metric("seconds"),
    "failover": Metric("seconds from the leader's failure to a confirm"),
    "idle": Metric("% of a core, on the busiest node"),
    "pause": Metric("ms without a confirm"),
}


@dataclass
class Series:
    """All runs of one case."""

    messages: int
    samples: list[Sample] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def values(self, metric: str) -> list[float]:
        return [sample[metric] for sample in self.samples if metric in sample]


Results = dict[str, dict[str, Series]]
"""By a row's name and a case's label."""


def show(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:#.3g}"


def tables(rows: list[Row], results: Results) -> str:
    """Markdown: the targets, then the figures of each row."""
    lines = ["| Workload | Measure | Compared | Result | Target | Met |", "|---|---|---|---|---|---|"]
    lines += [_verdict(row, target, results[row.name]) for row in rows for target in row.targets]
    for row in rows:
        lines += ["", f"### {row.title}", "", "| | Measure | Median | Lowest to highest | Runs | Messages |"]
        lines += ["|---|---|---|---|---|---|", *_figures(row, results[row.name])]
    return "\n".join(lines) + "\n"


def _figures(row: Row, cases: dict[str, Series]) -> list[str]:
    lines = []
    for metric in row.metrics:
        for label, series in cases.items():
            if values := series.values(metric):
                spread = f"{show(min(values))} to {show(max(values))}"
                cells = [METRICS[metric].unit, show(median(values)), spread, str(len(values)), f"{series.messages:,}"]
                lines.append(f"| {label} | {' | '.join(cells)} |")
    for label, series in cases.items():
        lines += [f"| {label} | failed: {' '.join(error.split())} | | | | |" for error in series.errors]
    return lines


def _verdict(row: Row, target: Target, cases: dict[str, Series]) -> str:
    metric, times = METRICS[target.metric], "×" if target.base else ""
    compared = [label for label in (target.case, target.base) if label]
    values = [cases[label].values(target.metric) if label in cases else [] for label in compared]
    result, met = "not measured", ""
    if all(values) and not cases[target.case].errors:
        # A bound on the longest stall is a bound on every run.
        figure = median(values[0]) / median(values[1]) if target.base else max(values[0])
        result = show(figure) + times
        met = "yes" if (figure >= target.bound if metric.more_is_better else figure <= target.bound) else "**no**"
    bound = f"{'≥' if metric.more_is_better else '≤'} {target.bound:.3g}{times}"
    return f"| {row.title} | {metric.unit} | {' against '.join(compared)} | {result} | {bound} | {met} |"
