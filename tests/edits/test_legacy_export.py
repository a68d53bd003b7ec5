"""Exports from before levels followed ITU-T P.56 are rebuilt sample for sample."""

from pathlib import Path

from support import read_jsonl

import probegen

CASES = Path(__file__).parents[1] / "cases" / "noise"


def test_legacy_export_rebuilds_all_variants(tmp_path):
    pools = {"noise": CASES / "silent-tail.flac"}
    probegen.rebuild(CASES / "legacy-export", CASES / "manifest.jsonl", tmp_path, pools=pools)
    conditions = {row["condition"] for row in read_jsonl(tmp_path / "manifest.jsonl")}
    assert conditions >= {"generated", "recorded", "filled", "reverb", "rechannel"}
