"""Gates, shapes and dimensions as JSON values. Each object names its class under `type`."""

from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.gates import dimensions, model, scales

# Archives store these names, so they must not change.
TYPE_NAMES: dict[type, str] = {
    model.ShapeGate: "gate",
    model.Rectangle: "rectangle",
    model.Polygon: "polygon",
    model.Ellipsoid: "ellipsoid",
    model.Quadrant: "quadrant",
    model.Boolean: "boolean",
    model.Operand: "operand",
    dimensions.Dimension: "dimension",
    dimensions.Ratio: "ratio",
    dimensions.SpectrumMatrix: "matrix",
    scales.LinearScale: "linear",
    scales.LogScale: "log",
    scales.ArcsinhScale: "arcsinh",
    scales.LogicleScale: "logicle",
    scales.HyperlogScale: "hyperlog",
    scales.BiexScale: "biex",
    scales.CommonScale: "common",
}
_field_types = cache(get_type_hints)


def to_json(value: Any) -> Any:
    """Return dictionaries and lists for `json.dumps`. Fields with their default are left out."""
    if is_dataclass(value):
        stated = (f.name for f in fields(value) if getattr(value, f.name) != f.default)
        content = {name: to_json(getattr(value, name)) for name in stated}
        return {"type": TYPE_NAMES[type(value)], **content}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    return value


def gate_from_json(value: Any) -> model.ShapeGate:
    """Return the gate that `to_json` described. Raises InputError for anything else."""
    return _read(value, model.ShapeGate, "gate")


def shape_from_json(value: Any) -> model.Shape:
    """Return the shape that `to_json` described. Raises InputError for anything else."""
    return _read(value, model.Shape, "shape")


def _read(value: Any, expected: Any, field: str) -> Any:
    """Return `value` as the type `expected`. `field` names it in errors."""
    choices = get_args(expected) if get_origin(expected) in (Union, UnionType) else (expected,)
    for choice in choices:
        if choice in TYPE_NAMES and isinstance(value, dict):
            # The type may be left out where only one is possible.
            if value.get("type") == TYPE_NAMES[choice] or (
                choice is expected and "type" not in value
            ):
                return _read_object(value, choice)
        elif get_origin(choice) is tuple and isinstance(value, list | tuple):
            return tuple(_read(item, get_args(choice)[0], field) for item in value)
        elif get_origin(choice) is Literal and value in get_args(choice):
            return value
        elif choice is float and type(value) in (int, float):
            return value if abs(value) < 1e300 else float("inf")
        elif choice in (str, int, bool, NoneType) and type(value) is choice:
            return value
    raise InputError(f"`{field}` cannot be {str(value)[:60]}; give a value of the right type")


def _read_object(value: dict[str, Any], cls: Any) -> Any:
    types, name = _field_types(cls), TYPE_NAMES[cls]
    if unknown := sorted(value.keys() - types.keys() - {"type"}):
        raise InputError(f"`{name}` has no field {listed(unknown)}; it has {listed(types)}")
    if absent := [f.name for f in fields(cls) if f.default is MISSING and f.name not in value]:
        raise InputError(f"`{name}` needs {listed(absent)}; add what is missing")
    return cls(**{key: _read(value[key], types[key], key) for key in types if key in value})
