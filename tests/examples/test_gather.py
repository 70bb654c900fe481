import json
from pathlib import Path

import pytest

SETTINGS = {
    "name": "CIFAR-10",
    "dataset": "cifar10",
    "network": "resnet110",
    "loss": "cross_entropy",
    "sampling": "random",
    "predecessors": 50,
    "epochs": 350,
    "seed": 1,
    "image_size": 32,
    "train_size": 45_000,
    "validation_size": 5_000,
    "test_size": 10_000,
}


def figures(ece):
    def scaled(x):
        scores = {"ece": x, "mce": 2 * x, "adaptive_ece": 3 * x, "classwise_ece": 4 * x}
        return {**scores, "auroc": {"SVHN": {"entropy": 1 - x, "confidence": 1 - 2 * x}}}

    return {"error": 0.05, "temperature": 2.0, "before": scaled(ece), "after": scaled(ece / 2)}


def search(ece, nlls=(0.1, 0.3), **changes):
    trial = {"combination": {"a": 1}, "error": 0.1, "ece": 0.1, "screened": False, "failed": False}
    return {
        "kind": "pcs",
        "weight": 25.0,
        "warmup": 100,
        "steps": 100,
        "figures": figures(ece),
        "baseline_won": False,
        "seconds": {"wall": 120, "cpu": 60},
        "trials": [{**trial, "nll": nll} for nll in nlls],
        **changes,
    }


def finish(ece, *searches, **changes):
    folder = Path("runs", str(len(list(Path().glob("runs/*")))))
    folder.mkdir(parents=True)
    files = {"settings": SETTINGS | changes, "trained": {"rows": {"last epoch": figures(ece)}}}
    files |= {f"search-{number}": contents for number, contents in enumerate(searches)}
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))


def gathered(example, capsys, *flags):
    example("gather").main(list(flags))
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_seeds_are_averaged_and_variants_stay_apart(example, capsys):
    unknown = {"wall": None, "cpu": None}
    longer = search(0.03, [0.1] * 3, warmup=200, seconds=unknown)
    finish(0.04, search(0.01), search(0.002, weight=50.0, baseline_won=True), longer)
    finish(0.06, search(0.03), seed=2)
    finish(0.04, search(0.07), sampling="uniform")
    finish(0.02, search(0.01), loss="fl3")
    lines = gathered(example, capsys, "--figures", "figures")

    def row(start):
        return next(line for line in lines if line.startswith(f"| {start} |"))

    assert row("weight decay").startswith("| weight decay | 2 | 5.00 +- 0.00 | 5.00 +- 1.41 (2.50")
    assert row("weight decay").endswith("| 4.41 (1.09) |")
    assert row("weight decay + PCS, lambda 25").endswith("| 0.57 (0.57) |")
    assert row("FL-3") == (
        "| FL-3 | 1 | 5.00 | 2.00 (1.00) | 4.00 (2.00) | 6.00 (3.00) | 8.00 (4.00) | 2.00 "
        "| 1.55 (1.02) |"
    )
    assert row("FL-3 + PCS, lambda 25").endswith("| 2.00 | |")
    assert "| FL-3 | 1 | SVHN | 98.00 (99.00) | 96.00 (98.00) |" in lines
    assert "| PCS, lambda 50 ^ | 1 | 5.00 | 0.20 (0.10) | 5.25 | 0.58 (0.58) |" in lines
    assert "7.00 (3.50)" in row("PCS, lambda 25, uniform sampling")
    assert row("100") == "| 100 | 100 | 2 | 2.00 +- 0.00 | 1.00 +- 0.00 | 1.0 +- 0.0 |"
    assert row("200") == "| 200 | 100 | 1 | unknown | unknown | 3.0 |"
    assert len(list(Path("figures").glob("*.png"))) == 2


def test_other_sizes_get_their_own_tables_and_names_stay_text(example, capsys):
    finish(0.04)
    finish(0.06, search(0.01, [3, 1, 2, 4, 5, 6]), epochs=56, name="../<b>a|b\n*c*")
    lines = gathered(example, capsys, "--figures", "figures")
    headings = [line for line in lines if line.startswith("## ")]
    assert headings == ["## CIFAR-10, resnet110", r"## ../\<b\>a\|b \*c\*, resnet110"]
    assert any("NLL of at most 2." in line for line in lines)
    assert Path("figures/2-b-a-b-c-resnet110-good_epochs.png").exists()


def test_no_runs_and_damaged_files_are_named(example):
    with pytest.raises(SystemExit, match="no finished run"):
        example("gather").main([])
    finish(0.04)
    Path("runs/0/trained.json").write_text("{")
    with pytest.raises(SystemExit, match=r"trained\.json is damaged"):
        example("gather").main([])
