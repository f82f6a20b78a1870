//! Keeps glibc's allocator from holding on to memory that one large list or schema needed for a moment.
//! Left alone, it keeps about twice what the operator uses at rest. Elsewhere these functions do nothing.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "declares two C functions that take plain numbers, and are sound with any")]
mod glibc {
    use std::ffi::c_int;

    pub const M_MMAP_THRESHOLD: c_int = -3;
    pub const M_ARENA_MAX: c_int = -8;

    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(pad: usize) -> c_int;
    }
}

/// One heap for all threads, and large buffers outside it. Call it before the first thread starts.
pub fn configure() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (parameter, value) in [(glibc::M_ARENA_MAX, 1), (glibc::M_MMAP_THRESHOLD, 128 << 10)] {
        glibc::mallopt(parameter, value);
    }
}

/// Gives free pages back to the system.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::malloc_trim(0);
}
