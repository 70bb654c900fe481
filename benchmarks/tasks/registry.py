"""Every task, by name. They were fixed before anything was tuned on them."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras.optimizers import SGD, Adam, AdamW
from keras.optimizers.schedules import CosineDecay, PiecewiseConstantDecay

from benchmarks.tasks import columns, images, networks, simulated, streams, texts
from benchmarks.tasks.simulated import clusters, fixed
from benchmarks.tasks.splits import Splits
from benchmarks.tasks.task import Task

Optimizer = Callable[[int], keras.Optimizer]


def _adam(rate: float = 1e-3) -> Optimizer:
    return lambda steps: Adam(rate)


def _constant(rate: float) -> Optimizer:
    return lambda steps: AdamW(rate, weight_decay=0.05)


def _cosine(rate: float, weight_decay: float = 0.05) -> Optimizer:
    return lambda steps: AdamW(CosineDecay(rate, steps), weight_decay=weight_decay)


def _warmed(rate: float, steps: int, warmup: int) -> CosineDecay:
    return CosineDecay(0.0, steps - warmup, warmup_target=rate, warmup_steps=warmup)


def _sgd(rate: Any, nesterov: bool = False) -> SGD:
    # The decay is decoupled: with this momentum, it is about an L2 penalty of 5e-4.
    return SGD(rate, 0.9, nesterov, weight_decay=5e-3)


def _both_rates(name: str, data: Any, network: Any, rate: float, **fields: Any) -> dict[str, Task]:
    """Returns a task at a constant rate, and one whose rate falls to zero."""
    optimizers = {"constant": _constant(rate), "cosine": _cosine(2 * rate)}
    return {
        f"{name}-{kind}": Task(data, network, optimizer, validation_batch_size=1024, **fields)
        for kind, optimizer in optimizers.items()
    }


def _first(size: int, data: Callable[[int], Splits]) -> Callable[[int], Splits]:
    """Keeps only so many training samples."""

    def fewer(seed: int) -> Splits:
        whole = data(seed)
        return dataclasses.replace(whole, train=tuple(part[:size] for part in whole.train))

    return fewer


def _few_labels(data: Callable[[int], Splits]) -> Callable[[int], Splits]:
    """Keeps 1,000 training and 500 validation samples. The other training samples are spare."""

    def fewer(seed: int) -> Splits:
        whole = data(seed)
        train, spare = zip(*((part[:1000], part[1000:]) for part in whole.train), strict=True)
        validation = tuple(part[:500] for part in whole.validation)
        return Splits(train, validation, whole.test, spare=spare)

    return fewer


def _minilm(rate: float, lora: bool) -> Task:
    return Task(
        texts.banking77_strings,
        partial(networks.minilm, lora),
        lambda steps: AdamW(_warmed(rate, steps, steps // 10), 0.01),
        epochs=4,
        batch_size=32,
        from_logits=True,
    )


WELL_TRAINED = {
    **_both_rates(
        "images",
        images.whole_fashion_mnist,
        networks.normalised_convnet,
        2e-3,
        epochs=16,
        stream=streams.Shifted,
    ),
    "images-plain": Task(
        images.whole_fashion_mnist,
        networks.normalised_convnet,
        _cosine(4e-3),
        epochs=12,
        validation_batch_size=1024,
    ),
    **_both_rates("text", texts.single_emotions, networks.text_convnet, 1e-3, epochs=12),
    "banking77": Task(
        texts.banking77, networks.bag_of_words, _adam(1e-2), 20, validation_batch_size=1024
    ),
    **_both_rates(
        "table",
        columns.flights,
        partial(networks.embedding_mlp, columns.FLIGHT_CODES, 6),
        2e-3,
        epochs=15,
        batch_size=256,
    ),
}

# Test figures of images-constant at seeds 3 and 4 shaped the method, so it is reported on others.
WELL_TRAINED_SEEDS = dict.fromkeys(WELL_TRAINED, (3, 4, 5)) | {"images-constant": (6, 7, 8)}

# A few thousand samples, which the networks overfit.
SMALL = {
    "resnet": Task(
        partial(images.cifar10, 4096),
        networks.small_resnet,
        lambda steps: _sgd(PiecewiseConstantDecay([20 * 32, 30 * 32], [0.1, 0.01, 1e-3])),
        epochs=40,
    ),
    "convnet": Task(partial(images.fashion_mnist, 6144), networks.plain_convnet, _adam(), 40),
    "mixer": Task(partial(images.cifar10, 6144), networks.mixer, _cosine(2e-3), 25),
    "loans": Task(columns.loans, partial(networks.table_mlp, 119), _adam(), 40, balanced=True),
    "pretrained": Task(partial(images.cifar10, 2048), networks.pretrained_resnet18, _adam(), 3, 64),
}

# Several labels, a label for each word, and one for each pixel.
KINDS = {
    "emotions": Task(
        texts.emotions, networks.emotions_convnet, _constant(2e-3), 12, validation_batch_size=512
    ),
    "tags": Task(
        texts.parts_of_speech,
        networks.tagger,
        _constant(3e-3),
        epochs=20,
        batch_size=32,
        validation_batch_size=128,
        ignore_label=-1,
    ),
    "streets": Task(
        images.streets,
        networks.unet,
        _cosine(5e-3),
        epochs=40,
        batch_size=8,
        stream=streams.Mirrored,
        validation_batch_size=32,
        ignore_label=images.VOID,
    ),
}

# Cheap enough to be searched at many seeds.
QUICK = {
    "digits": Task(images.digits, networks.digits_convnet, _adam(), 100, 32),
    "clothes": Task(partial(images.fashion_mnist, 3000), networks.plain_convnet, _adam(), 25, 64),
    "unweighted-loans": Task(columns.loans, partial(networks.table_mlp, 119), _adam(), 25, 64),
    "requests": Task(_first(4000, texts.banking77), networks.bag_of_words, _adam(5e-3), 20, 64),
    "comments": Task(_first(6000, texts.emotions), networks.emotions_convnet, _adam(2e-3), 15, 64),
    "movies": Task(
        columns.movies,
        partial(networks.mlp, 14, [128, 128], len(columns.GENRES), "sigmoid"),
        _adam(2e-3),
        epochs=40,
        batch_size=64,
    ),
}

FEW_LABELS = {
    "few-requests": Task(_few_labels(texts.banking77), networks.bag_of_words, _adam(1e-2), 30, 64),
    "few-loans": Task(
        _few_labels(columns.loans), partial(networks.table_mlp, 119), _adam(), 30, 64
    ),
}

# These are cross-validated.
FOLDED = ["clothes-10k", "banking77", "unweighted-loans"]

TRANSFORMERS = {"minilm": _minilm(2e-4, lora=False), "minilm-lora": _minilm(5e-3, lora=True)}


def _fine_tune(rate: float) -> Task:
    return Task(
        texts.banking77_pieces,
        networks.pooled_minilm,
        lambda steps: AdamW(_warmed(rate, steps, steps // 10), 0.01),
        epochs=3,
        batch_size=32,
        num_predecessors=6,
    )


# One pretrained network at four rates, as a user would try them.
FINE_TUNES = {f"minilm-{rate}": _fine_tune(rate) for rate in (2e-4, 3e-4, 4e-4, 5e-4)}


def _thousand(validation: int) -> Task:
    data = fixed(clusters(1000, (128,), 0.4), 30_000, validation)
    return Task(data, partial(networks.mlp, 128, [256], 1000), _adam(), 8)


def _two_classes(validation: int) -> Task:
    data = fixed(clusters(2, (20,), 0.25), 50_000, validation)
    return Task(data, partial(networks.mlp, 20, [64, 64], 2), _adam(), 8)


def _deep(tensors: int, train: int) -> Task:
    data = fixed(clusters(10, (32,), 0.4), train, 4000)
    return Task(data, partial(networks.deep_mlp, tensors), _adam(), 8)


# Simulated, and each large in one way.
LARGE = {
    "1,000 classes": _thousand(10_000),
    "1,000 classes, 50,000 validation samples": _thousand(50_000),
    "50,000 validation rows": _two_classes(50_000),
    "500,000 validation rows": _two_classes(500_000),
    "30 tensors": _deep(30, 40_000),
    "300 tensors": _deep(300, 40_000),
    # With less training data both get every stage, whether they overfit or not.
    "30 tensors, every stage": _deep(30, 19_000),
    "300 tensors, every stage": _deep(300, 19_000),
    "ResNet-50": Task(
        fixed(clusters(10, (32, 32, 3), 0.2), 640, 320),
        networks.resnet50,
        lambda steps: SGD(1e-3, 0.9),
        epochs=10,
    ),
    "150 million trainable": Task(
        fixed(simulated.words, 512, 384), networks.large_embedding, _adam(), 4
    ),
    "a billion frozen, with LoRA": Task(
        fixed(simulated.words, 512, 384), networks.frozen_embeddings, _adam(), 4
    ),
}

# Only the checks of their data are timed, so they need no more than two epochs.
LONG_TABLES = {
    f"{size:,} simulated rows": Task(
        partial(simulated.rare_class, size), partial(networks.table_mlp, 20), _adam(), 2
    )
    for size in (50_000, 500_000)
}

# Each of these serves one or two suites.
_SINGLE = {
    "clothes-10k": Task(partial(images.fashion_mnist, 10_000), networks.plain_convnet, _adam(), 15),
    "table-thinned": dataclasses.replace(WELL_TRAINED["table-constant"], data=columns.rarely_late),
    "unbeatable": Task(
        partial(simulated.bent_splits, 51_200, 50_000),
        partial(networks.mlp, 20, [64, 64], 4),
        _cosine(5e-3, weight_decay=0.3),
        epochs=12,
        batch_size=256,
    ),
    "scenes": Task(
        fixed(simulated.scenes, 24, 600),
        partial(networks.scene_labeller, simulated.SCENE_SIDE),
        _adam(0.03),
        epochs=6,
        batch_size=4,
    ),
    "cifar10": Task(
        images.whole_cifar10,
        networks.cifar_resnet,
        lambda steps: _sgd(_warmed(0.2, steps, math.ceil(steps / 5)), nesterov=True),
        epochs=24,
        batch_size=256,
        from_logits=True,
    ),
}


def _toy(draw: simulated.Draw, network: Callable[[], keras.Model], **fields: Any) -> Task:
    splits = fixed(draw, 192, 96, 2000)

    def data(seed: int) -> Splits:
        return dataclasses.replace(parts := splits(seed), spare=parts.test)

    return Task(data, network, _adam(0.03), epochs=3, batch_size=64, **fields)


# What a rehearsal trains.
_TOYS = {
    "toy": _toy(simulated.bent, partial(networks.mlp, 20, [8], 4), validation_batch_size=96),
    "toy-logits": _toy(
        clusters(4, (20,), 0.5), partial(networks.mlp, 20, [8], 4, "linear"), from_logits=True
    ),
    "toy-labels": _toy(simulated.several_labels, partial(networks.mlp, 20, [8], 3, "sigmoid")),
    "toy-scenes": _toy(partial(simulated.scenes, side=8), partial(networks.scene_labeller, 8)),
    "toy-images": _toy(
        clusters(10, (32, 32, 3), 0.2),
        partial(networks.cifar_resnet, width=2, blocks=0, dtype="float32"),
        from_logits=True,
    ),
}
TOY_FINE_TUNES = dict.fromkeys(["toy-1", "toy-2"], _toy(simulated.bent, networks.same_start))

TASKS = (
    WELL_TRAINED
    | SMALL
    | KINDS
    | QUICK
    | FEW_LABELS
    | TRANSFORMERS
    | FINE_TUNES
    | LARGE
    | LONG_TABLES
    | _SINGLE
    | _TOYS
    | TOY_FINE_TUNES
)
