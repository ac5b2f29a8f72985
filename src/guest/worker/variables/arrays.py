"""Arrays and tables, with the memory that they share and the order in which it is laid out."""

from __future__ import annotations

import array as arrays
import mmap
import pickle
import sys
from typing import Any

from ...shared import cpython
from .reducing import Call, Notes, Reduction, attributes_of, rebuilder, reduces, set_attributes, with_attributes


@reduces("numpy.dtype")
def _dtype(dtype: Any, _: Notes) -> Reduction:
    return (sys.modules["numpy"].dtype, (dtype.char,)) if dtype.isbuiltin == 1 else None


@reduces("numpy.ndarray")
def _array(value: Any, notes: Notes) -> Reduction:
    """A view is saved as its place in the array that owns the memory."""
    kind, numpy = type(value), sys.modules["numpy"]
    if getattr(value, "filename", None) and isinstance(value, numpy.memmap):
        raise pickle.PicklingError("a file cannot be kept mapped")
    if kind.__name__ == "MaskedConstant" or any(vars(each).get("__slots__") for each in kind.__mro__):
        return None
    bare, owner = _bare(value), _owner(value, notes)
    layout, attributes = (kind, bare.dtype, bare.shape, bare.strides, bare.flags.writeable), attributes_of(value)
    is_array = isinstance(owner, numpy.ndarray)
    if notes.memory.owner and bare.flags.writeable:
        notes.memory.lenders.append((notes.memory.owner, value))
    # numpy cannot lay its strings of any length over other memory.
    if not bare.size or (is_array and not _is_dense(_bare(owner))) or bare.dtype.kind == "T":
        low, high = (numpy.lib.array_utils if hasattr(numpy.lib, "array_utils") else numpy).byte_bounds(bare)
        notes.memory.copied(low, (high - low) * bool(bare.size), value, writable=bare.flags.writeable)
        return None
    if owner is not value:
        offset = _address(bare) - (_address(_bare(owner)) if is_array else cpython.address_of(memoryview(owner)))
        return array_view, (*layout, owner, offset), attributes or None, None, None, set_attributes
    flat = bare.ravel("K")
    if bare.dtype.hasobject:
        return new_array, (*layout[:-1], True, None), (flat.tolist(), layout[-1], attributes), None, None, fill_array
    notes.memory.copied(_address(bare), bare.nbytes, value, writable=bare.flags.writeable)
    content = notes.memory.content(memoryview(flat.view(numpy.uint8)))
    return new_array, (*layout, content), attributes or None, None, None, set_attributes


def _bare(value: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    return value if type(value) is ndarray else ndarray.view(value, ndarray)


def _address(value: Any) -> int:
    return int(value.__array_interface__["data"][0])


def _is_dense(value: Any) -> bool:
    """Whether it fills its memory without a gap, in any order of its axes."""
    step = value.itemsize
    for stride, length in sorted(zip(value.strides, value.shape, strict=True)):
        if length > 1 and stride != step:
            return False
        step *= length
    return bool(step)


def _owner(value: Any, notes: Notes) -> Any:
    """The last on the way through its bases that is saved as itself."""
    ndarray, owner, base = sys.modules["numpy"].ndarray, value, value
    while base is not None:
        if isinstance(base, (ndarray, bytearray, arrays.array)):
            owner = base
        elif type(base) is mmap.mmap and owner.flags.writeable:
            notes.differs("has an array that no longer lies in its shared or mapped memory")
        is_view = isinstance(base, ndarray) or type(base).__name__ == "DummyArray"
        base = base.obj if type(base) is memoryview else base.base if is_view else None
    return owner


def _fill(memory: memoryview, content: Any) -> None:
    """Small content is in the pickle, and large content is a part of its own."""
    if type(content) is bytes:
        memory[:] = content
    else:
        content.fill(memory)


@rebuilder
def new_array(kind: type, dtype: Any, shape: Any, strides: Any, writable: bool, content: Any) -> Any:
    import numpy

    made = numpy.ndarray.__new__(kind, shape, dtype, strides=strides)
    if content is not None:
        _fill(memoryview(_bare(made).ravel("K").view(numpy.uint8)), content)
    made.flags.writeable = writable
    return made


@rebuilder
def fill_array(made: Any, state: tuple[list[object], bool, dict[str, Any]]) -> None:
    flat = _bare(made).ravel("K")
    for index, item in enumerate(state[0]):
        flat[index] = item
    made.flags.writeable = state[1]
    set_attributes(made, state[2])


@rebuilder
def array_view(kind: type, dtype: Any, shape: Any, strides: Any, writable: bool, owner: Any, offset: int) -> Any:
    import numpy

    if not isinstance(owner, numpy.ndarray):
        view = numpy.ndarray.__new__(kind, shape, dtype, owner, offset, strides)
    else:
        was_writable, owner.flags.writeable = owner.flags.writeable, True
        view = numpy.ndarray.__new__(kind, shape, dtype, _bare(owner).ravel("K"), offset, strides)
        owner.flags.writeable = was_writable
    view.flags.writeable = writable
    return view


@reduces("pandas._libs.internals.Block")
def _block(block: Any, notes: Notes) -> Reduction:
    """Those that share data know of each other, and the first to be written to takes a copy."""
    if len(getattr(getattr(block, "refs", None), "referenced_blocks", ())) > 1:
        notes.afterwards.append(Call(share_block, block, block.refs))
    return None


@reduces("pandas.core.internals.managers.SingleBlockManager")
def _series_data(manager: Any, _: Notes) -> Reduction:
    """Its own pickle has the values without their block."""
    return type(manager), (manager.blocks[0], manager.axes[0])


@reduces("pandas.Index", "pandas.core.indexes.base.Index")
def _index(index: Any, notes: Notes) -> Reduction:
    if len(getattr(references := attributes_of(index).get("_references"), "referenced_blocks", ())) > 1:
        notes.afterwards.append(Call(share_index, index, references))
    return None


@reduces("pandas._libs.internals.BlockValuesRefs")
def _sharers(references: object, _: Notes) -> Reduction:
    return type(references), ()


@rebuilder
def share_block(block: Any, references: Any) -> None:
    block.refs = references
    references.add_reference(block)


@rebuilder
def share_index(index: Any, references: Any) -> None:
    set_attributes(index, {"_references": references})
    references.add_index_reference(index)


@reduces("pandas.arrays.ArrowExtensionArray", "pandas.core.arrays.arrow.array.ArrowExtensionArray")
def _arrow_column(column: Any, _: Notes) -> Reduction:
    """Its own pickle first copies the whole column. That only pays for a small slice of a large one."""
    data = vars(column).get("_pa_array")
    return with_attributes(column, vars(column)) if data and 2 * data.nbytes >= data.get_total_buffer_size() else None


@reduces("polars.dataframe.frame.DataFrame", "polars.lazyframe.frame.LazyFrame")
@reduces("polars.series.series.Series", "polars.expr.expr.Expr")
def _polars(value: object, notes: Notes) -> Reduction:
    """It takes an array without a copy, and has no public way to tell where its data is."""
    notes.memory.borrowers.append(value)
    return None


@reduces("torch.storage.TypedStorage")
def _typed_storage(storage: Any, _: Notes) -> Reduction:
    """Each tensor's pickle would have a copy of the whole."""
    return typed_storage, (vars(storage)["_untyped_storage"], storage.dtype)


@reduces("torch.storage.UntypedStorage")
def _storage(storage: Any, notes: Notes) -> Reduction:
    if storage.device.type != "cpu":
        return None
    notes.memory.copied(storage.data_ptr(), storage.nbytes(), storage, writable=True)
    return new_storage, (
        storage.nbytes(),
        notes.memory.content(cpython.memory_at(storage.data_ptr(), storage.nbytes())),
    )


@rebuilder
def new_storage(size: int, content: Any) -> object:
    import torch

    storage = torch.UntypedStorage(size)
    _fill(cpython.memory_at(storage.data_ptr(), size), content)
    return storage


@rebuilder
def typed_storage(storage: object, dtype: object) -> object:
    import torch

    return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)
