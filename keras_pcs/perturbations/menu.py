"""Which perturbations suit a model's inputs, as their shapes, their values and its layers show."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.data.batches import Batch, count_rows
from keras_pcs.models.heads.head import Head
from keras_pcs.models.weights import all_layers
from keras_pcs.perturbations import layouts
from keras_pcs.perturbations.base import Follower, Menu
from keras_pcs.perturbations.columns import ColumnChanges
from keras_pcs.perturbations.given import GivenChanges
from keras_pcs.perturbations.images import ImageChanges
from keras_pcs.perturbations.series import SeriesChanges
from keras_pcs.perturbations.tokens import TokenChanges, WordChanges

_SAMPLES, _MOST_VALUES = 512, 2**22  # How much of the training data is looked at.
_SHORTEST = 4  # Fewer positions along an axis are channels or columns.
_SHIFT = 1 / 16  # Of an axis.
_ERASED = 0.35
_NOISE = 0.1  # Of a channel's deviation.
# The shares of tokens that are dropped and replaced: mildly, strongly, and for a student.
_TOKENS = (0.15, 0.0), (0.2, 0.1), (0.25, 0.15)
_CELLS = 0.05, 0.15, 0.25
_FEW_VALUES = 4  # An input with no more than these is a mask or holds segment ids.


@dataclasses.dataclass(frozen=True)
class _Look:
    """Some training batches, and what the model does with them.

    Attributes:
        leaves: Each array of a flattened batch, as it is in each of the batches.
        inputs: How many of them are inputs. The rest are labels and weights.
        layers: The names of the model's classes of layer, joined.
        channels_first: Whether its first layer with a `data_format` has that one.
        classes_first: Whether an output has its classes before its positions.
        has_positions: Whether any output labels tokens or pixels.
    """

    leaves: list[list[np.ndarray]]
    inputs: int
    layers: str
    channels_first: bool
    classes_first: bool
    has_positions: bool

    def has(self, *words: str) -> bool:
        return any(word in self.layers for word in words)

    def numeric(self, *ranks: int) -> list[int]:
        arrays = enumerate(parts[0] for parts in self.leaves[: self.inputs])
        return [leaf for leaf, a in arrays if a.dtype != object and a.ndim in ranks]

    def followers(self, lead: Follower, rank: int) -> tuple[Follower, ...] | None:
        """Returns the arrays with the positions of an input, or None if labels could not follow."""

        def fits(part: Follower) -> bool:
            pairs = zip(self.leaves[part.leaf], self.leaves[lead.leaf], strict=True)
            return all(
                a is not None
                and a.dtype != object
                and a.shape[part.axis :][:rank] == b.shape[lead.axis :][:rank]
                for a, b in pairs
            )

        def find(leaves: Iterable[int], first: bool) -> list[Follower]:
            axes = (2, 1) if first else (1, 2) if rank > 1 else (1,)
            options = ([Follower(leaf, axis) for axis in axes] for leaf in leaves)
            return [part for own in options for part in list(filter(fits, own))[:1]]

        inputs = find((leaf for leaf in range(self.inputs) if leaf != lead.leaf), lead.axis == 2)
        if not self.has_positions:
            return tuple(inputs)
        labels = find(range(self.inputs, len(self.leaves)), self.classes_first)
        return (*inputs, *labels) if labels else None


def read_perturb(perturb: Any) -> Callable[[Any], Any] | str | None:
    """Refuses a `perturb` argument that cannot work."""
    if perturb is None or (isinstance(perturb, str) and perturb == "auto"):
        return perturb
    if isinstance(perturb, type) or not callable(perturb):
        raise TypeError(
            '`perturb` must be "auto", None, or a function from a batch of inputs to a changed '
            f"batch, such as `keras.layers.RandomFlip()`. Received: {perturb!r}."
        )
    return perturb


def find_menu(
    perturb: Any, model: keras.Model, heads: Sequence[Head], batches: Iterable[Batch], fixed: Any
) -> Menu:
    """Returns the perturbations for some training batches, given the user's `perturb` argument.

    `fixed` are a few inputs that are the same in each process, as training batches may not be.
    """
    batches = iter(batches)
    first = next(batches)
    inputs = keras.tree.flatten(first.x)
    wanted = min(_SAMPLES // count_rows(first), _MOST_VALUES // sum(a.size for a in inputs))
    some = [first, *itertools.islice(batches, wanted)]
    formats = (getattr(layer, "data_format", None) for layer in all_layers(model))
    look = _Look(
        list(map(list, zip(*map(keras.tree.flatten, some), strict=True))),
        len(inputs),
        " ".join(cls.__name__ for layer in all_layers(model) for cls in type(layer).__mro__),
        next(filter(None, formats), None) == "channels_first",
        any(head.kind.axis == 1 for head in heads),
        any(head.kind.rank for head in heads),
    )
    finders = {"images": _images, "text": _text, "series": _series, "a table": _columns}
    found = (
        menu._replace(inputs=name) for name, f in finders.items() if (menu := f(look)) is not None
    )
    menu = next(found, Menu())
    if callable(perturb):
        given = GivenChanges.checked(perturb, first, fixed)
        return Menu((given,), given, menu.inputs)
    return menu if perturb else Menu(inputs=menu.inputs)


def _images(look: _Look) -> Menu | None:
    is_flat = look.has("Conv2D") or not look.has("Embedding", "Conv1D", "RNN", "Attention")
    for leaf in look.numeric(3, 4, 5):
        shape = look.leaves[leaf][0].shape
        if len(shape) == 3 and not ((is_flat and shape[1] == shape[2]) or look.has("Conv2D")):
            continue
        first = len(shape) > 3 and (look.channels_first or shape[1] <= _SHORTEST < shape[-1])
        sides = shape[2:] if first else shape[1:] if len(shape) == 3 else shape[1:-1]
        if min(sides[-2:]) < _SHORTEST:
            continue
        image = Follower(leaf, 1 + first)
        followers = look.followers(image, len(sides))
        if followers is None:
            return Menu()
        shifts = tuple(max(int(_SHIFT * side), side > _SHORTEST) for side in sides)
        mild = ImageChanges(image, followers, tuple(map(int, shifts)))
        strong = dataclasses.replace(mild, erased=_ERASED)
        return Menu((mild, strong), dataclasses.replace(mild, mixing=True).within(look.inputs))
    return None


def _text(look: _Look) -> Menu | None:
    menu = _tokens(look)
    return _words(look) if menu is None else menu


def _tokens(look: _Look) -> Menu | None:
    if not look.has("Embedding"):
        return None
    found = {leaf: layouts.of_tokens(look.leaves[leaf]) for leaf in look.numeric(2, 3)}
    texts = {leaf: layout for leaf, layout in found.items() if layout}
    if not texts:
        return None
    ids = max(texts, key=lambda leaf: texts[leaf].vocabulary)
    own, near = texts[ids], look.followers(Follower(ids), 1)
    if near is None:
        return Menu()

    def is_layout(leaf: int) -> bool:
        values = np.concatenate([array.ravel() for array in look.leaves[leaf]])
        return leaf < look.inputs and len(np.unique(values)) <= _FEW_VALUES

    layout = tuple(part.leaf for part in near if is_layout(part.leaf))
    # A second text of the same length has tokens of its own.
    others = {*layout, *(leaf for leaf, text in texts.items() if text.lengths != own.lengths)}
    followers = tuple(part for part in near if part.leaf not in others)
    mild, strong, most = (
        TokenChanges(ids, followers, layout, own.padding, own.pads_left, own.special, *shares)
        for shares in (
            _TOKENS if own.padding is not None else [(0.0, sum(pair) / 2) for pair in _TOKENS]
        )
    )
    return Menu((mild, strong), most.within(look.inputs))


def _words(look: _Look) -> Menu | None:
    for leaf, parts in enumerate(look.leaves[: look.inputs] if look.has("TextVector") else []):
        special = layouts.special_words(parts) if parts[0].dtype == object else None
        if special is not None:
            mild, strong, most = (WordChanges(leaf, special, *shares) for shares in _TOKENS)
            return Menu() if look.has_positions else Menu((mild, strong), most)
    return None


def _series(look: _Look) -> Menu | None:
    for leaf in look.numeric(3) or look.numeric(2) * look.has("Conv1D", "RNN"):
        length = look.leaves[leaf][0].shape[1]
        if length <= _SHORTEST:
            continue
        followers = look.followers(Follower(leaf), 1)
        if followers is None:
            return Menu()
        padding, deviations = layouts.of_series(look.leaves[leaf])
        noise = tuple(float(f"{_NOISE * deviation:.1g}") for deviation in deviations)
        strong = SeriesChanges(leaf, followers, padding, max(int(_SHIFT * length), 1), noise)
        mild = dataclasses.replace(strong, noise=(0.0,) * len(noise))
        most = dataclasses.replace(strong, mixing=any(noise)).within(look.inputs)
        return Menu(tuple(dict.fromkeys([mild, strong])), most)
    return None


def _columns(look: _Look) -> Menu | None:
    tables, count = [], 0
    for leaf in [] if look.has_positions else look.numeric(1, 2):
        parts = [array.reshape(len(array), -1) for array in look.leaves[leaf]]
        if len({part.shape[1] for part in parts}) == 1:
            groups = count + layouts.column_groups(np.concatenate(parts))
            tables.append((leaf, tuple(groups.tolist())))
            count = groups.max() + 1
    if count < 2:
        return None
    mild, strong, most = (ColumnChanges(tuple(tables), share) for share in _CELLS)
    return Menu((mild, strong), most)
