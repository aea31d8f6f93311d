// What the devices say of themselves.
#include "driver.hpp"

namespace cuda_emulator {

static int device_attribute(CUdevice_attribute attribute, const Context& context) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 2;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return WARP;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return MAX_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2 * MAX_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: return MAX_BLOCK.x;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return MAX_BLOCK.y;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return MAX_BLOCK.z;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return MAX_GRID.x;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: return MAX_GRID.y;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return MAX_GRID.z;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return MAX_REGISTERS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return DEFAULT_SHARED;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return MAX_SHARED;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return MAX_SHARED + 1024;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return context.board;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY: return 1;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return 0;
    default: refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not emulated", attribute);
    }
}

}  // namespace cuda_emulator

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return api([&] { *device = context_of(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
    return api([&] { snprintf(name, size, "CUDA emulator %d", context_of(device).board); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    return api([&] { *value = device_attribute(attribute, context_of(device)); });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
    return api([&] {
        *major = device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, context_of(device));
        *minor = device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, context_of(device));
    });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
    return api([&] { context_of(device), *bytes = memory_capacity(); });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
    return api([&] { context_of(device), context_of(peer), *can = 0; });
}

CUresult cuCtxEnablePeerAccess(CUcontext, unsigned) {
    return api([&] { throw Error{CUDA_ERROR_PEER_ACCESS_UNSUPPORTED}; });
}
