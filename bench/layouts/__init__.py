"""What partitions and orders cost, and what they buy."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bench.layouts import cuts, embedpart, orders, traffic
from bench.layouts.setting import Setting
from bench.outcome import Outcome, compare_each
from bench.programs import fresh_cleave

COMPARISONS: dict[str, tuple[str, Callable[[Setting], Outcome]]] = {
    "cuts": ("Cuts", cuts.compare),
    "traffic": ("Traffic between four workers", traffic.compare),
    "embedpart": ("EmbedPart", embedpart.compare),
    "orders": ("Orders", orders.compare),
}
DATASETS = ("amazon_photo", "cnr-2000")


def run(data: Path, reference: Path, only: Sequence[str]) -> Outcome:
    with fresh_cleave() as cleave:
        setting = Setting(cleave, data.resolve(), reference.resolve())
        return compare_each({name: COMPARISONS[name] for name in only}, setting)
