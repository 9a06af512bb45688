"""A stand-in for libcuda, behind the real cuda-bindings, that runs kernels in Triton's interpreter.

It tests the host's side: arguments, grids, scratch sizes, contexts and the order of streams. It does
not execute PTX. Work waits in its stream until something needs it, so a missing wait shows.
"""

import ctypes
import itertools
import re
import subprocess
import threading
from collections import Counter, defaultdict
from ctypes import c_char_p, c_int, c_size_t, c_ubyte, c_uint
from functools import partial

import numpy as np
import torch

from lfrt.kernels.launches import find_kernel
from lfrt.kernels.make_ptx import shipped_variants
from lfrt.kernels.ptx_variants import FOLDER

_SHIM = """
void *(*resolve)(const char *);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long flags, int *status) {
    *function = resolve(name);
    return 0;
}
"""
_TORCH_TYPES = {
    "fp32": torch.float32,
    "fp16": torch.float16,
    "i32": torch.int32,
    "u8": torch.uint8,
    "u16": torch.uint16,
}
_PTX_TYPES = {"u64": c_size_t, "u32": c_int, "f32": ctypes.c_float}
_GUARD = 256
_POISON = 0xFF  # NaN as a float
_INVALID_VALUE, _INVALID_CONTEXT, _CAPTURE_UNSUPPORTED, _CAPTURE_INVALIDATED = 1, 201, 900, 901
_NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuDriver", "cuCtx")
Address = c_size_t


def compile_library(folder, name, source):
    """Builds and loads a shared library, so that whatever asks for `name` gets it."""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", f"-Wl,-soname,{name}", "-o", folder / name]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(folder / name))


def _put(address, value, kind=c_size_t):
    kind.from_address(address).value = value


class EmulatedDriver:
    multiprocessors = 8

    def __init__(self, folder):
        self.calls, self.faults, self.refused = Counter(), [], {}
        self._memory, self._objects, self._handles = {}, {}, itertools.count(100)
        self._queues, self._captures, self._spoilt = defaultdict(list), {}, set()
        self._thread, self._lock = threading.local(), threading.RLock()
        self._callbacks = {name: self._callback(name) for name in dir(self) if name.startswith("cu")}
        self._resolve = ctypes.CFUNCTYPE(Address, c_char_p)(self._address_of)
        shim = compile_library(folder, "libcuda.so.1", _SHIM)
        ctypes.c_void_p.in_dll(shim, "resolve").value = ctypes.cast(self._resolve, ctypes.c_void_p).value

    @property
    def context_depth(self):
        return getattr(self._thread, "depth", 0)

    def enqueue(self, stream, work):
        (self._captures if stream in self._captures else self._queues)[stream or 1].append(work)

    def _address_of(self, name):
        callback = self._callbacks.get(name.decode())
        return ctypes.cast(callback, ctypes.c_void_p).value if callback else 0

    def _callback(self, name):
        method = getattr(self, name)

        def checked(*arguments):
            with self._lock:
                self.calls[name] += 1
                if name in self.refused:
                    return self.refused[name]
                if not self.context_depth and not name.startswith(_NEED_NO_CONTEXT):
                    return _INVALID_CONTEXT
                try:
                    return method(*arguments) or 0
                except Exception as error:
                    self.faults.append(error)
                    return _INVALID_VALUE

        return ctypes.CFUNCTYPE(c_int, *method.__annotations__.values())(checked)

    def _new(self, out, thing=None):
        self._objects[handle := next(self._handles)] = thing
        _put(out, handle)

    def _bytes(self, address, size=None):
        """To the end of the allocation, if no size is given."""
        (start,) = (start for start, (length, _) in self._memory.items() if start <= address <= start + length)
        room = start + self._memory[start][0] - address
        assert size is None or size <= room, "past the end of an allocation"
        return np.ctypeslib.as_array((c_ubyte * (room if size is None else size)).from_address(address))

    def _drain(self, stream, until=None):
        queue = self._queues[stream or 1]
        while queue and (until is None or until in queue):
            queue.pop(0)()

    def _run(self, variant, grid, values):
        types, arguments = dict(variant.types), {}
        for name, value in values.items():
            if types[name].startswith("*"):
                kind = _TORCH_TYPES[types[name][1:]]
                memory = torch.from_numpy(self._bytes(value))
                value = memory[: len(memory) // kind.itemsize * kind.itemsize].view(kind)
            arguments[name] = value
        find_kernel(variant.kernel)[grid](**arguments, **dict(variant.constants))
        for start, (length, block) in self._memory.items():
            offset = start - block.ctypes.data
            assert (block[:offset] == _POISON).all() and (block[offset + length :] == _POISON).all(), "stray write"

    def cuInit(self, flags: c_uint):
        pass

    def cuDriverGetVersion(self, out: Address):
        _put(out, 13000, c_int)

    def cuDeviceGet(self, out: Address, ordinal: c_int):
        _put(out, ordinal, c_int)

    def cuDeviceGetName(self, out: Address, size: c_int, device: c_int):
        ctypes.memmove(out, b"Emulated GPU\0", 13)

    def cuDeviceTotalMem(self, out: Address, device: c_int):
        _put(out, 8 * 2**30)

    def cuDeviceGetAttribute(self, out: Address, attribute: c_int, device: c_int):
        _put(out, {16: self.multiprocessors, 75: 8, 76: 7}[attribute], c_int)

    def cuDevicePrimaryCtxRetain(self, out: Address, device: c_int):
        self._new(out)

    def cuCtxPushCurrent(self, context: Address):
        assert context in self._objects
        self._thread.depth = self.context_depth + 1

    def cuCtxPopCurrent(self, out: Address):
        self._thread.depth -= 1

    def cuMemAlloc(self, out: Address, size: c_size_t):
        assert size
        block = np.full(size + 3 * _GUARD, _POISON, np.uint8)
        start = block.ctypes.data // _GUARD * _GUARD + 2 * _GUARD
        self._memory = {**self._memory, start: (size, block)}
        _put(out, start)

    def cuMemFree(self, address: Address):
        assert address in self._memory  # kept, since the collector may get here in the middle of a kernel

    def cuMemHostAlloc(self, out: Address, size: c_size_t, flags: c_uint):
        return self.cuMemAlloc(out, size)

    cuMemFreeHost = cuMemFree

    def cuPointerGetAttribute(self, out: Address, attribute: c_int, address: Address):
        self._bytes(address)
        _put(out, 0, c_int)

    def cuMemsetD8Async(self, target: Address, value: c_ubyte, size: c_size_t, stream: Address):
        self.enqueue(stream, partial(self._bytes(target, size).fill, value))

    def cuMemcpyHtoDAsync(self, target: Address, source: Address, size: c_size_t, stream: Address):
        staged = np.frombuffer(ctypes.string_at(source, size), np.uint8)
        self.enqueue(stream, partial(np.copyto, self._bytes(target, size), staged))

    def cuMemcpyDtoDAsync(self, target: Address, source: Address, size: c_size_t, stream: Address):
        self.enqueue(stream, partial(np.copyto, self._bytes(target, size), self._bytes(source, size)))

    def cuMemcpyDtoHAsync(self, target: Address, source: Address, size: c_size_t, stream: Address):
        self.enqueue(stream, partial(ctypes.memmove, target, self._bytes(source, size).ctypes.data, size))

    def cuStreamCreate(self, out: Address, flags: c_uint):
        self._new(out)

    def cuStreamSynchronize(self, stream: Address):
        if stream in self._captures:
            self._spoilt.add(stream)
            return _CAPTURE_UNSUPPORTED
        return self._drain(stream)

    def cuEventCreate(self, out: Address, flags: c_uint):
        self._new(out)

    def cuEventRecord(self, event: Address, stream: Address):
        self.enqueue(stream, marker := lambda: None)
        self._objects[event] = partial(self._drain, stream, marker)

    def cuStreamWaitEvent(self, stream: Address, event: Address, flags: c_uint):
        self.enqueue(stream, self._objects[event])

    def cuModuleLoadData(self, out: Address, text: c_char_p):
        (variant,) = (each for each in shipped_variants() if (FOLDER / f"{each.name}.ptx").read_bytes() == text)
        self._new(out, (variant, text.decode()))

    def cuModuleGetFunction(self, out: Address, module: Address, name: c_char_p):
        variant, ptx = self._objects[module]
        declared = re.search(rf"\.entry {name.decode()}\((.*?)\)\s*\.reqntid (\d+)", ptx, re.DOTALL)
        self._new(out, (variant, re.findall(r"\.param \.(\w+)", declared[1]), int(declared[2])))

    def cuLaunchKernel(
        self, function: Address, x: c_uint, y: c_uint, z: c_uint, threads: c_uint, threads_y: c_uint,
        threads_z: c_uint, shared: c_uint, stream: Address, parameters: Address, extra: Address,
    ):  # fmt: skip
        variant, ptx_types, required_threads = self._objects[function]
        assert threads * threads_y * threads_z == required_threads and x and 0 < y < 2**16 and 0 < z < 2**16
        places = (Address * len(ptx_types)).from_address(parameters)
        values = [_PTX_TYPES[kind].from_address(place).value for kind, place in zip(ptx_types, places, strict=True)]
        names = [name for name in find_kernel(variant.kernel).arg_names if name not in dict(variant.constants)]
        assert not any(values[len(names) :])
        self.enqueue(stream, partial(self._run, variant, (x, y, z), dict(zip(names, values, strict=False))))

    def cuStreamBeginCapture(self, stream: Address, mode: c_int):
        assert stream > 2
        self._captures[stream] = []

    def cuStreamEndCapture(self, stream: Address, out: Address):
        recording = self._captures.pop(stream)
        if stream in self._spoilt:
            self._spoilt.remove(stream)
            return _CAPTURE_INVALIDATED
        return self._new(out, recording)

    def cuGraphInstantiateWithFlags(self, out: Address, graph: Address, flags: c_size_t):
        self._new(out, self._objects[graph])

    def cuGraphLaunch(self, graph: Address, stream: Address):
        self._queues[stream] += self._objects[graph]

    def cuStreamDestroy(self, handle: Address):
        del self._objects[handle]

    cuEventDestroy = cuGraphDestroy = cuGraphExecDestroy = cuStreamDestroy
