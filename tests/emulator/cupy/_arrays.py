"""Arrays that behave as if they lay on a GPU."""

import types

import numpy as np

from cupy import cuda


class ndarray:
    __array_ufunc__ = None

    def __init__(self, host):
        if host.base is None and host.size:
            cuda.allocate(host.nbytes)
        self.host = host

    def __getattr__(self, name):
        if name.startswith("__") or name in ("host", "ctypes"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return value if name in ("shape", "strides", "item", "tolist") else forward(value)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack_device__(self):
        return 2, 0

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self.host.ctypes.data if self.size else 0, device_id=0)

    @property
    def device(self):
        return cuda.Device()

    def get(self, stream=None, out=None, blocking=True):
        if out is None:
            return self.host.copy()
        out[...] = self.host
        return out

    def set(self, array, stream=None):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self.host[...] = array

    def __getitem__(self, index):
        return _wrap(self.host[_unwrap(index, host_allowed=True)])

    def __setitem__(self, index, value):
        self.host[_unwrap(index, host_allowed=True)] = _unwrap(value)


def _unwrap(value, host_allowed=False):
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type numpy.ndarray")
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, host_allowed) for item in value)
    return value.host if isinstance(value, ndarray) else value


def _wrap(value):
    if isinstance(value, np.random.Generator):
        return _Module(value)
    if isinstance(value, list | tuple):
        return tuple(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


class _Module:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        return forward(getattr(self._module, name))


def forward(value):
    """A NumPy function, module or value as its CuPy counterpart."""
    if isinstance(value, types.ModuleType):
        return _Module(value)
    if isinstance(value, type) or not callable(value):
        return _wrap(value)
    return lambda *args, **kwargs: _wrap(
        value(*_unwrap(args), **{key: _unwrap(item) for key, item in kwargs.items()})
    )


def _operator(name):
    return lambda self, *others: forward(getattr(self.host, name))(*others)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "lt le gt ge eq ne neg abs invert len bool int float complex index"
for _name in [*_OTHERS.split(), *(p + n for n in _ARITHMETIC.split() for p in ("", "r", "i"))]:
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))


def empty(shape, dtype=float):
    """Filled with ones in every bit (NaN for floats), so that reading it unwritten shows."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(0xFF)
    return ndarray(array)


def asarray(value, dtype=None):
    if isinstance(value, ndarray):
        return ndarray(np.asarray(value.host, dtype))
    return ndarray(np.array(value, dtype))


def asnumpy(value):
    return value.get() if isinstance(value, ndarray) else np.asarray(value)


from_dlpack = asarray
