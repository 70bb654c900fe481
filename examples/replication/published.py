"""The figures of Tao, Dong, Liu, Sun and Xu (IJCAI 2023), in %. None of them was measured here."""

DATASETS = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "tiny_imagenet": "Tiny-ImageNet"}
LOSSES = {
    "cross_entropy": "weight decay",
    "brier": "Brier",
    "mmce": "MMCE",
    "label_smoothing": "label smoothing",
    "fl3": "FL-3",
    "flsd53": "FLSD-53",
    "dual_focal": "dual focal",
}

# The ECE of each of these, before temperature and then after.
_METHODS = ("cross_entropy", "brier", "mmce", "label_smoothing", "fl3", "flsd53", "pcs")
_ECE = {
    ("cifar10", "resnet50"): [
        (4.35, 1.82, 4.56, 2.96, 1.48, 1.55, 0.80),
        (1.35, 1.08, 1.19, 1.67, 1.42, 0.95, 0.53),
    ],
    ("cifar10", "resnet110"): [
        (4.41, 2.56, 5.08, 2.09, 1.55, 1.87, 0.57),
        (1.09, 1.25, 1.42, 2.09, 1.02, 1.07, 0.57),
    ],
    ("cifar10", "wide_resnet26"): [
        (3.23, 1.25, 3.29, 4.26, 1.69, 1.56, 0.99),
        (0.92, 1.25, 0.86, 1.84, 0.97, 0.84, 0.43),
    ],
    ("cifar10", "densenet121"): [
        (4.52, 1.53, 5.10, 1.88, 1.32, 1.22, 0.78),
        (1.31, 1.53, 1.61, 1.82, 1.26, 1.22, 0.78),
    ],
    ("cifar100", "resnet50"): [
        (17.52, 6.52, 15.32, 7.81, 5.13, 4.50, 2.00),
        (3.42, 3.64, 2.38, 4.01, 1.97, 2.00, 2.00),
    ],
    ("cifar100", "resnet110"): [
        (19.05, 7.88, 19.14, 11.02, 8.64, 8.56, 1.76),
        (4.43, 4.65, 3.86, 5.89, 3.95, 4.12, 1.76),
    ],
    ("cifar100", "wide_resnet26"): [
        (15.33, 4.31, 13.17, 4.84, 2.13, 3.03, 1.92),
        (2.88, 2.70, 4.37, 4.84, 2.13, 1.64, 1.55),
    ],
    ("cifar100", "densenet121"): [
        (20.98, 5.17, 19.13, 12.89, 4.15, 3.73, 2.75),
        (4.27, 2.29, 3.06, 7.52, 1.25, 1.31, 1.18),
    ],
    ("tiny_imagenet", "resnet50"): [
        (15.32, 4.44, 13.01, 15.23, 1.87, 1.76, 1.32),
        (5.48, 4.13, 5.55, 6.51, 1.87, 1.76, 1.32),
    ],
}
# For CIFAR-10 and ResNet-50: error, then ECE before and after temperature.
VARIANTS = {
    "early stopping on loss": (6.58, 2.32, 0.56),
    "early stopping on error": (4.89, 4.03, 1.42),
    "early stopping on ECE": (16.92, 1.71, 1.09),
    "random search": (5.04, 1.13, 0.84),
    "search on loss": (5.43, 1.10, 0.37),
    "PCS, lambda 10": (5.31, 0.86, 0.73),
    "PCS, lambda 25": (5.10, 0.75, 0.37),
    "PCS, lambda 50": (5.25, 0.58, 0.58),
    "PCS, lambda 100": (5.29, 0.70, 0.44),
}
AUROC = {"SVHN": (98.12, 94.32), "CIFAR-10-C": (89.73, 86.23)}  # PCS, then weight decay.
# By warm-up size: hours on one V100 and good combinations, as means of five runs.
COST = {64: (3.1, 14.8), 100: (3.7, 16), 200: (5.5, 17.8), 500: (10.5, 25.8)}
GOOD_NLL = 0.2


def ece(dataset: str, network: str) -> tuple[str, dict[str, tuple[float, float]]]:
    """Returns the name and the ECEs of a setup, or of ResNet-50 if the paper lacks the network."""
    network = network if (dataset, network) in _ECE else "resnet50"
    pairs = zip(*_ECE[dataset, network], strict=True)
    return f"{DATASETS[dataset]}, {network}", dict(zip(_METHODS, pairs, strict=True))
