// A library with inlined, local, templated and exported functions. It includes nothing, so it builds for any target.

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

volatile int sink;

namespace shop {

ALWAYS_INLINE void tax(int price) {
    sink = price * 19; // innermost line
}

ALWAYS_INLINE void charge(int price) {
    sink = price;
    tax(price);
}

static NEVER_INLINE void audit(int count) {
    for (int item = 0; item < count; item++) {
        charge(item); // hot line
    }
}

template <typename T> struct Orders {
    static NEVER_INLINE T total(T count) {
        audit(count);
        return sink + count;
    }
};

} // namespace shop

extern "C" EXPORT NEVER_INLINE int checkout(int count) {
    int total = shop::Orders<int>::total(count);
    shop::audit(total);
    return sink;
}

extern "C" EXPORT int twice(int count) {
    return checkout(count) + checkout(count + 1);
}
