"""An uncompiled copy of a model that shares no state with it."""

import contextlib
import functools
import inspect
import math
import numbers
import random
import re
import types
from collections.abc import Callable
from typing import Any

import keras

from keras_pcs.data.seeding import seeded
from keras_pcs.models.copy.layer_state import copy_state, copy_vocabulary
from keras_pcs.models.copy.shared_layers import from_config_sharing
from keras_pcs.models.heads.squashes import squash_kind
from keras_pcs.models.preprocessors import has_preprocessor, is_preprocessor
from keras_pcs.models.weights import all_layers, is_stock, transfer_weights
from keras_pcs.storage.aligned import present_value, shares_memory

# The attributes that `compile` and `fit` give a model.
_TRAINING_STATE = re.compile(
    r"optimizer|history|loss|(train|test|predict)_function|_torch_params"
    r"|_(compile_|jax_|eval_|loss_tracker|initial_|self_|checkpoint).*"
)
_MANY_PARAMETERS = 2**24


def copy_model(model: keras.Model, sample: Any = None) -> keras.Model:
    """Returns a model of the same kind, with the same weights and the same layers frozen.

    `keras.models.clone_model` alone would recompile the copy, which fails on many losses, and
    cannot rebuild a `Lambda` layer.

    Args:
        model: A built model.
        sample: A batch of inputs, with which a subclassed model is built.
    """
    copy = None
    if shares_memory() and sum(math.prod(w.shape) for w in model.weights) >= _MANY_PARAMETERS:
        # Variables that are made in this scope get their values as it ends, so even for a moment
        # the copy takes no memory of its own. A layer that cannot be built there is built below.
        with contextlib.suppress(Exception), keras.StatelessScope():
            copy = _built_like(model, sample)
            for source, target in zip(model.weights, copy.weights, strict=True):
                target._initializer = lambda *_, source=source, **__: present_value(source)
                target.trainable = source.value.trainable  # Or TensorFlow would never train it.
    copy = _built_like(model, sample) if copy is None else copy
    for source, target in zip(all_layers(model), all_layers(copy), strict=True):
        if target is not source:
            target.trainable = source.trainable
            target.supports_masking = source.supports_masking  # No config records it.
            copy_state(source, target)
    for source, target in zip(model.weights, copy.weights, strict=True):
        target.trainable = source.trainable
    transfer_weights(model, copy, range(len(model.weights)))
    return copy


def untrained_copy(model: keras.Model, sample: Any, seed: int) -> keras.Model:
    """Returns a model of the same kind, with weights that its initializers draw from `seed`."""
    with seeded(seed), contextlib.ExitStack() as stack:
        # A copy shares the initializers, and each has kept the seed that it first drew.
        attributes = (value for layer in all_layers(model) for value in vars(layer).values())
        initializers = {id(a): a for a in attributes if isinstance(a, keras.Initializer)}
        for initializer in initializers.values():
            if isinstance(old := getattr(initializer, "seed", None), int):
                stack.callback(setattr, initializer, "seed", old)
                initializer.seed = random.randrange(2**30)
        return _built_like(model, sample)


def _built_like(model: keras.Model, sample: Any) -> keras.Model:
    with keras.saving.custom_object_scope(custom_classes(model)):
        copy = _rebuild(model, {})
    if not copy.built or len(copy.weights) < len(model.weights):
        if sample is None:
            copy.build_from_config(model.get_build_config())
        else:
            copy(as_tensors(sample))
    _adapt_like(model, copy)

    shared = {id(weight) for weight in model.weights} & {id(weight) for weight in copy.weights}
    if shared or [w.shape for w in copy.weights] != [w.shape for w in model.weights]:
        raise ValueError(
            f"Model {model.name!r} cannot be copied: rebuilt from its `get_config()`, it does not "
            "have weights of its own with the same shapes. Make `get_config()` return every "
            "constructor argument, with layers passed through "
            "`keras.saving.serialize_keras_object`."
        )
    return copy


def _adapt_like(model: keras.Model, copy: keras.Model) -> None:
    """Enables the LoRA that a config leaves out, as a KerasHub backbone's does."""
    for source, target in zip(all_layers(model), all_layers(copy), strict=False):
        adapted = getattr(source, "lora_enabled", False) and type(target) is type(source)
        if adapted and target.built and not target.lora_enabled:
            target.enable_lora(source.lora_rank, source.lora_alpha)


def custom_classes(model: keras.Model) -> dict[str, type]:
    """Returns the classes in a model that are not Keras's own, by name."""
    classes = {type(layer).__name__: type(layer) for layer in all_layers(model)}
    return {name: cls for name, cls in classes.items() if not cls.__module__.startswith("keras.")}


def compile_like(copy: keras.Model, original: keras.Model, **arguments: Any) -> None:
    """Compiles a copy, even of a subclass whose `compile` takes arguments of its own.

    Such a copy gets the losses, numbers and metrics that the original's `compile` was given.
    """
    try:
        inspect.signature(copy.compile).bind(**arguments)
    except TypeError:
        keras.Model.compile(copy, **arguments)
        for name, value in vars(original).items():
            if name in vars(copy) or _TRAINING_STATE.fullmatch(name):
                continue
            if isinstance(value, keras.Metric):
                vars(copy)[name] = type(value).from_config(value.get_config())
            elif isinstance(value, keras.Loss | types.FunctionType | numbers.Number | str):
                vars(copy)[name] = value
    else:
        copy.compile(**arguments)


def as_tensors(inputs: Any) -> Any:
    """Converts a structure of arrays for an eager call."""
    return keras.tree.map_structure(
        lambda array: (
            array
            if array.dtype == object and keras.backend.backend() != "tensorflow"
            else keras.ops.convert_to_tensor(array)
        ),
        inputs,
    )


def run_eagerly(model: keras.Model, sample: Any) -> Any:
    """Returns the model's outputs in inference, as arrays, without compiling a step."""
    outputs = model(as_tensors(sample), training=False)
    return keras.tree.map_structure(keras.ops.convert_to_numpy, outputs)


def _rebuild(layer: keras.Layer, copies: dict[int, keras.Layer]) -> keras.Layer:
    """Rebuilds a layer once, however many models use it."""
    if id(layer) not in copies:
        copy = rewire(layer, lambda inner: _rebuild(inner, copies))
        if copy is None and has_no_config(layer):
            copy = _rebuild_attributes(layer, copies)
        copies[id(layer)] = _rebuild_from_config(layer, copies) if copy is None else copy
    return copies[id(layer)]


def has_no_config(layer: keras.Layer) -> bool:
    """Keras's automatic config of a model holds its constructor's defaults, not its arguments."""
    return (
        isinstance(layer, keras.Model)
        and not isinstance(layer, keras.Function)
        and type(layer).get_config is keras.Model.get_config
    )


def _rebuild_attributes(model: keras.Model, copies: dict[int, Any]) -> keras.Model:
    """Rebuilds a subclassed model without its constructor, one attribute at a time."""
    copy = keras.Model.__new__(type(model))
    keras.Model.__init__(copy, name=model.name, dtype=model.dtype_policy)
    inner = {id(weight) for layer in model.layers for weight in layer.weights}
    for weight in model.weights:
        if id(weight) not in inner:
            copies[id(weight)] = copy.add_weight(
                shape=weight.shape,
                dtype=weight.dtype,
                initializer="zeros",
                trainable=weight.trainable,
                regularizer=weight.regularizer,
                constraint=weight.constraint,
                name=weight.name,
            )

    def rebuilt(value: Any) -> Any:
        if isinstance(value, keras.Layer):
            return _rebuild(value, copies)
        if isinstance(value, keras.Metric | keras.random.SeedGenerator):
            return copies.setdefault(id(value), type(value).from_config(value.get_config()))
        if inspect.ismethod(value) and value.__self__ is model:
            return getattr(copy, value.__name__)
        if isinstance(value, functools.partial):
            return functools.partial(
                rebuilt(value.func), *rebuilt(value.args), **rebuilt(value.keywords)
            )
        if isinstance(value, dict):
            return {key: rebuilt(item) for key, item in value.items()}
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return (list if isinstance(value, list) else tuple)(map(rebuilt, value))
        return copies.get(id(value), value)

    # Under PyTorch, sublayers are kept apart from the other attributes.
    attributes = {**vars(model), **getattr(model, "_modules", {})}
    for name, value in attributes.items():
        if name not in vars(copy) and not _TRAINING_STATE.fullmatch(name):
            setattr(copy, name, rebuilt(value))
    for source, target in zip(model.layers, copy.layers, strict=True):
        if source.built and not target.built:
            target.build_from_config(source.get_build_config())
    # Its own `build` must not run again, but `model.save` records the shapes that it ran with.
    copy.built, copy._build_shapes_dict = model.built, model._build_shapes_dict
    return copy


def rewire(
    model: keras.Layer, replace: Callable[[Any], Any], call: Callable[..., Any] | None = None
) -> keras.Model | None:
    """Rebuilds a Sequential or functional model layer by layer; None for any other layer.

    Args:
        model: What to rebuild.
        replace: Returns what takes the place of a layer or an operation.
        call: Calls that with its arguments in a functional model, if they are to change.
    """
    if type(model).__init__ is keras.Sequential.__init__:
        layers = [replace(layer) for layer in model.layers]
        inputs = [
            keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, name=tensor.name)
            for tensor in getattr(model, "inputs", [])
        ]
        return type(model)([*inputs, *layers], name=model.name)
    if not isinstance(model, keras.Function):
        return None
    plain = keras.Model(model.input, model.output, name=model.name)
    if type(model).__init__ is not type(plain).__init__:
        return None
    clone = keras.models.clone_model(plain, clone_function=replace, call_function=call)
    return type(model)(clone.input, clone.output, name=model.name)


def _rebuild_from_config(layer: keras.Layer, copies: dict[int, Any]) -> keras.Layer:
    if not isinstance(layer, keras.Layer) and squash_kind(layer):
        return type(layer).from_config(layer.get_config())  # Scoring bypasses it.
    if isinstance(layer, keras.layers.Lambda) or not isinstance(layer, keras.Layer):
        return layer  # Functions and bare operations have no state.
    try:
        config = layer.get_config()
        for key in config:
            # These have no state, and the user's own are not registered under their names.
            if key.endswith(("activation", "initializer", "regularizer", "constraint")):
                live = getattr(layer, key, None)
                config[key] = (
                    live if callable(live) and not isinstance(live, keras.Layer) else config[key]
                )
        if has_preprocessor(layer) and is_preprocessor(layer.preprocessor):
            config["preprocessor"] = layer.preprocessor  # Its config lacks its vocabulary.
        accepted = inspect.signature(type(layer).__init__).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            # Keras adds these to every config, even where the constructor does not take them.
            for key in {"name", "trainable", "dtype"} - set(accepted):
                config.pop(key, None)
        copy = from_config_sharing(layer, config, copies)
    except (NotImplementedError, TypeError, ValueError) as error:
        if not layer.variables:
            return layer
        raise ValueError(
            f"{type(layer).__name__} {layer.name!r} cannot be copied, and the search works on a "
            "copy. Its class, and any object that it was given, need a `get_config()`, as they do "
            f"for `model.save`. Stored predecessors stay valid. The cause: {error}"
        ) from error
    # Sublayers made in a constructor follow the global policy, which may have changed since.
    for source, target in zip(all_layers(layer), all_layers(copy), strict=False):
        if type(source) is type(target) and source.dtype_policy != target.dtype_policy:
            target.dtype_policy = source.dtype_policy
        if target is not source and not is_stock(layer):
            copy_vocabulary(source, target)  # A custom layer may be built by calling it.
    return copy
