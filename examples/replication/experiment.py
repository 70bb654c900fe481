"""One experiment, from its flags to its printed rows. Whatever is finished is not done again."""

import argparse
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

import keras_pcs
from replication import published, records, searching, tables, training
from replication.scoring import Scorer

_STRANGE_NAMES = {"svhn": "SVHN", "cifar10_c": "CIFAR-10-C"}
_TRAINING_FLAGS = ("dataset", "network", "loss", "sampling", "predecessors", "epochs", "seed")


def run(options: argparse.Namespace, drops: Sequence[float]) -> None:
    """Trains, scores and searches. The rate drops after these fractions of training."""
    try:
        data, strange = _load(options)
        keras.utils.set_random_seed(options.seed)
        model = keras_pcs.paper.build_network(options.network, data.num_classes, data.input_shape)
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None
    folder, score = _open_run(options, data), Scorer(data, strange)
    print(f"This run is in {folder}.")

    def pending(path: Path) -> bool:
        scored = records.read(path).get("ood")
        return scored is None or not set(strange) <= set(scored)

    training.train(model, data, folder, options, drops)
    if pending(path := folder / "trained.json"):
        rows = {name: score(model) for name in training.stopping_points(model, folder)}
        records.write(path, {"ood": list(strange), "rows": rows})

    if options.search != "none":
        name = "-".join(["search", *map(str, searching.settings(options).values())])
        if pending(path := folder / f"{name}.json"):
            found = searching.search(model, data, folder / name, options, score)
            # Scoring again on other images replays the search, which adds nothing to its cost.
            found["seconds"] = records.read(path).get("seconds", found["seconds"])
            records.write(path, {"ood": list(strange), **found})

    if options.diagnose:
        diagnosis = keras_pcs.diagnosis.block_overfitting(
            model,
            folder / "predecessors",
            train_data=data.train,
            validation_data=data.validation,
            fine_tune=keras_pcs.paper.search_settings(options.dataset)["fine_tune"],
            num_epochs=options.diagnose,
            save_to=folder / "block_overfitting.png",
            seed=options.seed,
        )
        print(f"\n{diagnosis}\nThe figure is {folder / 'block_overfitting.png'}.")
    print(f"\n{tables.report(records.rows(folder))}")


def _load(options: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    common = {"test_size": options.test_size, "seed": options.seed}
    data = keras_pcs.paper.load_dataset(
        "folder" if options.images else options.dataset,
        source=options.images or options.source,
        train_size=options.train_size,
        validation_size=options.validation_size,
        image_size=options.image_size or (64 if options.dataset == "tiny_imagenet" else None),
        **common,
    )
    strange = {}
    for name, _, source in (text.partition("=") for text in options.ood or []):
        batches = keras_pcs.paper.load_dataset(
            name, source=source or None, like=data, **common
        ).test
        title = Path(source).resolve().name if name == "folder" else _STRANGE_NAMES.get(name, name)
        strange[source if title in strange else title] = batches
    return data, strange


def _open_run(options: argparse.Namespace, data: Any) -> Path:
    """Returns a folder that only runs with the same images and the same training share."""
    settings = {name: getattr(options, name) for name in _TRAINING_FLAGS}
    settings["image_size"], contents = data.input_shape[0], hashlib.sha256()
    for split in ("train", "validation", "test"):
        settings[f"{split}_size"] = 0
        for images, labels in getattr(data, split).as_numpy_iterator():
            settings[f"{split}_size"] += len(labels)
            if split != "train":  # Those are augmented.
                contents.update(images.tobytes() + labels.tobytes())
    contents.update(repr(settings).encode())
    parts = ["images" if options.images else options.dataset, options.network, options.loss]
    parts += [options.sampling, f"seed{options.seed}", contents.hexdigest()[:8]]
    folder = options.runs / "-".join(parts)
    folder.mkdir(parents=True, exist_ok=True)

    usual = options.images.resolve().name if options.images else published.DATASETS[options.dataset]
    name = options.name or records.read(folder / "settings.json").get("name", usual)
    records.write(folder / "settings.json", {"name": name, **settings})
    return folder
