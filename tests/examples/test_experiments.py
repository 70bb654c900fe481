import ast
import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow_datasets as tfds
from keras import layers

import keras_pcs
from keras_pcs import paper
from tests import archives

# A few steps on a few images leave a model that is no better than chance.
pytestmark = pytest.mark.filterwarnings("ignore:The temperature fit reached its bound")

SMALL = ["--quick", "--epochs", "5", "--warmup", "2", "--steps", "1"]


def two_layers(name, num_classes, input_shape):
    """Stands for a network that takes ten times as long to trace."""
    body = [layers.Conv2D(4, 8, 8), layers.Flatten(), layers.Dense(num_classes)]
    return keras.Sequential([keras.Input(input_shape), *body])


def read(pattern):
    (path,) = Path("runs").glob(f"*/{pattern}")
    return json.loads(path.read_bytes())


def test_tiny_imagenet_resumes_and_its_figures_are_right(example, tmp_path, monkeypatch, capsys):
    source = archives.tiny_imagenet(tmp_path)
    archives.class_folders(tmp_path / "noise", ["a"], 5)
    flags = [*SMALL, "--source", str(source), "--validation-size", "10", "--ood", "folder=noise"]
    main, rates = example("tiny_imagenet").main, []

    def stop_once(self, epoch, logs):
        rates.append(logs["learning_rate"])
        if len(rates) == 3:
            raise KeyboardInterrupt
        keep_best(self, epoch, logs)

    best_epochs = example("replication.training")._BestEpochs
    keep_best = best_epochs.on_epoch_end
    monkeypatch.setattr(best_epochs, "on_epoch_end", stop_once)
    monkeypatch.setattr(paper, "build_network", two_layers)
    with pytest.raises(KeyboardInterrupt):
        main(flags)
    main(flags)
    assert rates == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001, 0.001])
    (folder,) = Path("runs").iterdir()
    store = keras_pcs.PredecessorStore(folder / "predecessors")
    assert store.epochs == [1, 2, 3, 4, 5]

    data = paper.load_dataset("tiny_imagenet", source=source, validation_size=10)
    model, figures = two_layers("", 3, data.input_shape), {}
    for epoch in store.epochs:
        store.load_into(model, dict.fromkeys(store.blocks, epoch))
        figures[epoch] = [
            keras_pcs.metrics.negative_log_likelihood(y, model(x), from_logits=True)
            for x, y in (*data.validation, *data.test)
        ]
    rows, search = read("trained.json")["rows"], read("search-*.json")
    assert rows["last epoch"]["before"]["nll"] == pytest.approx(figures[5][1], rel=1e-4, abs=1e-6)
    _, stopped = min(figures.values())
    assert rows["early stopping on loss"]["before"]["nll"] == pytest.approx(stopped, 1e-4, 1e-6)
    assert len(search["trials"]) == 3
    assert list(search["figures"]["after"]["auroc"]) == ["noise"]

    printed = capsys.readouterr().out
    report = printed[printed.index("## Tiny-ImageNet") :]
    assert "15.32 (5.48)" in report
    monkeypatch.setattr(keras_pcs, "PredecessorCombinationSearch", None)
    main(flags)
    assert capsys.readouterr().out.endswith(report)
    assert len(rates) == 6
    example("gather").main([])
    assert capsys.readouterr().out == report


def test_a_searchs_temperature_is_taken_out_again(example, tmp_path):
    archives.class_folders(tmp_path / "own", ["a", "b"], 30)
    data = paper.load_dataset("folder", source=tmp_path / "own")
    keras.utils.set_random_seed(0)
    model = two_layers("", 2, data.input_shape)
    score = example("replication.scoring").Scorer(data, {})
    plain = score(model)
    temperature, head = plain["temperature"], model.layers[-1]
    assert temperature != 1
    head.set_weights([weight / temperature for weight in head.get_weights()])
    folded = score(model, temperature)
    for moment in ("before", "after"):
        assert folded[moment]["nll"] == pytest.approx(plain[moment]["nll"], rel=1e-4)


@pytest.mark.slow
def test_cifar_on_the_official_files_with_every_search(example, tmp_path, monkeypatch, capsys):
    # The builder of CIFAR-100 would inherit what is patched into that of CIFAR-10.
    for name, builder in reversed(archives.BUILDERS.items()):
        getattr(archives, name)(tmp_path)
        archives.trust(monkeypatch, tfds.builder_cls(builder), tmp_path)
    monkeypatch.setattr(paper, "build_network", two_layers)
    flags = [*SMALL, "--source", ".", "--validation-size", "16", "--ood", "svhn=.", "cifar10_c=."]
    for search in ("none", "random", "loss", "default"):
        example("cifar").main([*flags, "--search", search])
    example("cifar").main([*flags, "--diagnose", "2"])
    assert len(list(Path("runs").glob("*/block_overfitting.png"))) == 1
    example("cifar").main([*flags, "--dataset", "cifar100", "--sampling", "piecewise_laplace"])
    capsys.readouterr()
    example("gather").main([])
    report = capsys.readouterr().out
    rows = ["random search", "search on loss", "default search", "| SVHN", "| CIFAR-10-C"]
    assert all(text in report for text in [*rows, "4.35 (1.35)", "17.52 (3.42)"])


def test_the_defaults_are_the_papers(example, monkeypatch):
    calls = []
    monkeypatch.setattr(
        example("replication.experiment"), "run", lambda *given: calls.append(given)
    )
    for script in ("cifar", "tiny_imagenet"):
        example(script).main([])
    for (o, drops), schedule in zip(calls, [(150, 250, 350), (40, 60, 100)], strict=True):
        assert (*np.round(np.multiply(drops, o.epochs)), o.epochs) == schedule
        assert (o.network, o.loss, o.sampling) == ("resnet50", "cross_entropy", "random")
        assert (o.predecessors, o.warmup, o.steps, o.weight, o.seed) == (50, 100, 100, 25, 1)
    assert calls[0][0].ood == ["svhn", "cifar10_c"]


def test_bad_flags_and_a_failed_download_end_with_a_message(example, tmp_path, capsys):
    main = example("cifar").main
    with pytest.raises(SystemExit, match=r"Fetch .*cifar-10-binary"):
        main(["--quick"])
    archives.class_folders(tmp_path / "own", ["a", "b"], 5)
    with pytest.raises(SystemExit, match="small_resnet"):
        main(["--images", "own", "--network", "resnet"])
    for flag in (["--epochs", "1"], ["--lambda", "nan"], ["--warmup", "0"]):
        with pytest.raises(SystemExit):
            main(flag)
        assert f"argument {flag[0]}: expected" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_the_examples_import_only_public_names():
    for path in (Path(__file__).parents[2] / "examples").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("keras_pcs"):
                assert node.module == "keras_pcs", path
                assert {name.name for name in node.names} <= set(keras_pcs.__all__), path
