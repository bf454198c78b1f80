"""Asks the Vulkan loader what Taichi does not tell: whether a real, capable GPU is there."""

import ctypes
import sys

_INSTANCE_CREATE_INFO = 1
_GPU_TYPES = (1, 2, 3)  # integrated, discrete, virtual; a software rasteriser is 4
_DEVICE_TYPE = 4  # offsets in 32-bit words, into VkPhysicalDeviceProperties and ...Features
_SHADER_FLOAT64, _SHADER_INT64 = 39, 40


def has_capable_gpu() -> bool:
    """Whether some hardware device computes in f64 and i64."""
    try:
        loader = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    except OSError:
        return False
    instance = ctypes.c_void_p()
    create_info = (ctypes.c_uint64 * 8)(_INSTANCE_CREATE_INFO)
    if loader.vkCreateInstance(create_info, None, ctypes.byref(instance)) != 0:
        return False
    count, devices = ctypes.c_uint32(32), (ctypes.c_void_p * 32)()
    failed = loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices) < 0
    capable = not failed and any(_is_capable(loader, d) for d in devices[: count.value])
    loader.vkDestroyInstance(instance, None)
    return capable


def _is_capable(loader: ctypes.CDLL, device: int | None) -> bool:
    properties, features = (ctypes.c_uint32 * 512)(), (ctypes.c_uint32 * 64)()
    loader.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)
    loader.vkGetPhysicalDeviceFeatures(ctypes.c_void_p(device), features)
    is_gpu = properties[_DEVICE_TYPE] in _GPU_TYPES
    return is_gpu and bool(features[_SHADER_FLOAT64] and features[_SHADER_INT64])
