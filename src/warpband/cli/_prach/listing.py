"""The result of ``warpband prach detect``, and its table."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from warpband._runtime import checks
from warpband._runtime.words import counted
from warpband.cli import _common, _progress
from warpband.cli._prach.inputs import Search, Searched
from warpband.prach import Cell

TABLE_ROWS = 1000
_COUNTS = ("lost", "repeated", "reordered", "dropped", "truncated")


def collect(
    search: Search, searched: Iterable[Searched], cell: Cell, false_alarm: float
) -> tuple[dict[str, Any], Searched | None]:
    """The result, and the occasion with the strongest preamble (or, with none, the most power)."""
    spacings = {15_000 << numerology: numerology for numerology in range(7)}
    uplink = cell.uplink_spacing_hz
    numerology = (
        None if uplink is None else spacings[checks.choice("--uplink-spacing", uplink, spacings)]
    )
    detections: list[dict[str, Any]] = []
    strongest, best, count, invalid = None, (False, 0.0), 0, 0
    for count, each in enumerate(_progress.counting(searched, "Occasions"), 1):
        found = each.result.detections
        invalid += not each.result.valid
        rank = bool(found), max((one.power_db for one in found), default=each.result.rssi_db)
        if each.result.valid and (strongest is None or rank > best):
            strongest, best = each, rank
        for one in found:
            detections.append({"occasion": count - 1, **each.place, **one._asdict()})
            if numerology is not None:
                detections[-1]["timing_advance"] = one.timing_advance(numerology)
    if invalid:
        search.notes.append(f"NaN or infinity in {invalid} occasions; nothing is detected there.")
    if detections and count * false_alarm > 0.5:
        search.notes.append(
            f"Noise alone may account for about {count * false_alarm:.0f} detections, with metrics "
            "near 1; --false-alarm lowers that."
        )
    outcome = {
        **search.facts,
        "config": dataclasses.asdict(cell.config),
        "timing_advance_step_s": uplink and 16 / 30.72e6 * 15_000 / uplink,
        "occasions": count,
        "detections": detections,
        "notes": search.notes,
    }
    return outcome, strongest


def show(outcome: dict[str, Any]) -> None:
    if outcome["detections"]:
        _common.print_table(title(outcome), *table(outcome["detections"]))
    else:
        print(title(outcome))
    for remark in remarks(outcome):
        print(remark)


def title(outcome: dict[str, Any]) -> str:
    config, rows = outcome["config"], outcome["detections"]
    return (
        f"{counted(len(rows), 'preamble')} in {counted(outcome['occasions'], 'occasion')}: "
        f"format {config['format']} at {config['spacing_hz'] / 1e3:g} kHz, "
        f"root {config['root_index']}, zcz {config['zero_correlation_zone']}, "
        f"{counted(outcome['ports'], 'antenna')}"
    )


def table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[object]]]:
    beside = any(row.get("frequency_index") for row in rows)
    cells = [_cells(row, beside) for row in rows[:TABLE_ROWS]]
    return [f">{name}" for name in cells[0]], [[*c.values()] for c in cells]


def remarks(outcome: dict[str, Any]) -> Iterator[str]:
    rows = outcome["detections"]
    if len(rows) > TABLE_ROWS:
        yield f"These are the first {TABLE_ROWS}; --json lists all."
    if rows and (step_s := outcome["timing_advance_step_s"]):
        yield f"TA is the timing-advance command, in steps of {1e6 * step_s:.3g} us."
    if capture := outcome.get("capture"):
        yield (
            f"Radio {capture['radio']}, eAxC {','.join(map(str, capture['eaxc']))}, "
            f"{capture['compression']}: {counted(capture['packets'], 'PRACH packet')}; "
            + ", ".join(f"{capture[name]} {name}" for name in _COUNTS)
            + f"; {counted(capture['missing_symbols'], 'symbol')} missing."
        )
    yield from outcome["notes"]


def _cells(row: dict[str, Any], beside: bool) -> dict[str, object]:
    cells: dict[str, object] = {"occasion": row["occasion"]}
    if "time_s" in row:
        cells["time ms"] = f"{1e3 * row['time_s']:.3f}"
    if "frame" in row:
        cells["frame.sf.slot.sym"] = "{frame}.{subframe}.{slot}.{symbol}".format(**row)
    if beside:
        cells["FDM"] = row["frequency_index"]
    cells |= {"preamble": row["preamble"], "delay us": f"{1e6 * row['delay_s']:z.2f}"}
    if "timing_advance" in row:
        cells["TA"] = row["timing_advance"]
    return cells | {"power dB": f"{row['power_db']:z.1f}", "metric": f"{row['metric']:.1f}"}
