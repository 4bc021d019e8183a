"""The page that compares trackers on a data set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from siamfcpp_ros.datasets.sequence import ClipSet
from siamfcpp_ros.evaluation import page
from siamfcpp_ros.evaluation.scorecard import Scorecard
from siamfcpp_ros.evaluation.scoring import FAILED_OVERLAP, GOOD_OVERLAP, LABELS, cell_text

PLOTS = {
    "success": ("Success (area under the curve)", "Overlap threshold", "Share of frames"),
    "precision": ("Precision (at 20 pixels)", "Centre error threshold, pixels", "Share of frames"),
    "normalised_precision": ("Normalised precision (at 0.2)", "Centre error threshold, box sizes", "Share of frames"),
    "f_score": ("Long-term F-score (at its best)", "Confidence threshold", "F-score"),
}
RULES = {
    "standard": "Success and precision leave out frames without the target, and fail a frame without a box.",
    "otb": "Success and precision follow the MATLAB toolkit of OTB and the drone benchmarks.",
    "lasot": "Success and precision follow LaSOT's toolkit.",
}
LINE_STYLES = ("-", "--", ":", "-.")
COLOURS = 10  # in matplotlib's cycle


def write_report(path: Path, dataset: ClipSet, cards: Sequence[Scorecard]) -> None:
    cards = sorted(cards, key=lambda card: -card.overall.figures["success"])
    frames = sum(len(clip.truth) for clip in dataset)
    parts = [
        page.paragraph(f"Sequences: {len(dataset.clips)}. Frames: {frames:,}. {RULES[dataset.rules]}"),
        page.table(
            ["Tracker", *LABELS.values()],
            [[card.label, *(card.overall.figures[key] for key in LABELS)] for card in cards],
        ),
        page.row(_curves(cards, key) for key in PLOTS),
        page.heading("Confidence on good and failed frames"),
        page.paragraph(
            f"A box is good at an overlap of {GOOD_OVERLAP} or more, and has failed below {FAILED_OVERLAP} or where "
            "the target is absent. AUROC is the chance that a good box has the higher confidence: 0.5 is a guess."
        ),
        page.row(_confidence(card) for card in cards if _has_confidence(card)),
    ]
    if without := [card.label for card in cards if not _has_confidence(card)]:
        parts.append(page.paragraph(f"No confidence to show for {', '.join(without)}."))
    if cards[0].attributes:
        counts = {name: sum(name in clip.attributes for clip in dataset) for name in cards[0].attributes}
        parts += [page.heading("By attribute"), _breakdown(cards, "attributes", ["Attribute", "Sequences"], counts)]
    lengths = {clip.name: len(clip.truth) for clip in dataset}
    parts += [page.heading("By sequence"), _breakdown(cards, "sequences", ["Sequence", "Frames"], lengths)]
    page.write_page(path, f"Tracking on {dataset.name}", parts)


def _curves(cards: Sequence[Scorecard], key: str) -> page.Html:
    figure, axes = page.new_plot(*PLOTS[key])
    ranked = sorted(enumerate(cards), key=lambda pair: -pair[1].overall.figures[key])
    lines = [
        axes.plot(*card.overall.curves[key], color=f"C{index}", linestyle=LINE_STYLES[index // COLOURS % 4])[0]
        for index, card in ranked
    ]
    labels = [f"{card.overall.figures[key]:.3f}  {card.label}" for _, card in ranked]
    axes.legend(lines, labels, fontsize="small")
    axes.set_ylim(0, 1.02)
    axes.margins(x=0)
    return page.plot(figure, f"{PLOTS[key][0]}: {'; '.join(labels)}")


def _has_confidence(card: Scorecard) -> bool:
    return len(card.overall.good_confidence) + len(card.overall.failed_confidence) > 0


def _confidence(card: Scorecard) -> page.Html:
    good, failed = card.overall.good_confidence, card.overall.failed_confidence
    title = f"{card.label}: AUROC {cell_text(card.overall.figures['confidence_auroc'])}"
    figure, axes = page.new_plot(title, "Confidence", "Share of that kind of frame", (5.6, 3))
    both = np.concatenate([good, failed])
    edges = np.linspace(min(0, both.min()), max(1, both.max()), 26)
    for values, name, colour in ((good, "good", "C0"), (failed, "failed", "C1")):
        shares = np.histogram(values, edges)[0] / max(len(values), 1)
        axes.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=f"{name} ({len(values):,} frames)")
    axes.legend(fontsize="small")
    return page.plot(figure, title)


def _breakdown(cards: Sequence[Scorecard], kind: str, columns: list[str], counts: dict[str, int]) -> page.Html:
    """Every figure of one tracker, or three of each of several."""
    keys = list(LABELS) if len(cards) == 1 else ["success", "precision", "f_score"]
    labels = [LABELS[key] for _ in cards for key in keys]
    rows = [
        [name, count, *(getattr(card, kind)[name][key] for card in cards for key in keys)]
        for name, count in counts.items()
    ]
    groups = [("", len(columns)), *((card.label, len(keys)) for card in cards)] if len(cards) > 1 else []
    return page.table([*columns, *labels], rows, groups)
