// What the text from translate.py calls: a kernel's description, and dynamic shared memory.
#pragma once
#include "interface.hpp"

namespace cuda_emulator {

// Reads a kernel's arguments from a packed buffer, each at its natural alignment.
template <class... Types> struct Signature {
    struct Layout { Parameter parameters[sizeof...(Types) + 1]; };

    static constexpr Layout lay_out() {
        Layout layout{};
        unsigned count = 0, end = 0;
        auto place = [&](unsigned size, unsigned alignment, bool is_pointer) {
            unsigned offset = (end + alignment - 1) / alignment * alignment;
            layout.parameters[count++] = {offset, size, is_pointer};
            end = offset + size;
        };
        (place(sizeof(Types), alignof(Types), std::is_pointer_v<std::remove_reference_t<Types>>), ...);
        return layout;
    }
    static constexpr Layout LAYOUT = lay_out();

    template <size_t I> static constexpr unsigned OFFSET = LAYOUT.parameters[I].offset;
    template <size_t... I> static void unpack(void (*kernel)(Types...), const char* packed, std::index_sequence<I...>) {
        kernel(*(std::remove_reference_t<Types>*)(packed + OFFSET<I>)...);
    }
    __attribute__((flatten, no_sanitize("alignment"))) static void call(void (*kernel)(), const char* packed) {
        unpack(reinterpret_cast<void (*)(Types...)>(kernel), packed, std::index_sequence_for<Types...>());
    }
};

template <class... Types> Kernel describe(const char* name, void (*kernel)(Types...)) {
    using Its = Signature<Types...>;
    return {name, reinterpret_cast<void (*)()>(kernel), Its::call, Its::LAYOUT.parameters, sizeof...(Types)};
}

// A reference, since the address changes from launch to launch.
template <class T> T* const& dynamic_shared() { return *(T* const*)&shared_memory; }

}  // namespace cuda_emulator
