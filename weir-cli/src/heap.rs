//! Sets up the allocator for buffers of some MiB that pass between threads.

/// By default glibc keeps a freed buffer in its thread's arena, so memory creeps up with the length
/// of a run, or hands it to the kernel, which must clear it again. This comes before any thread.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
pub fn share_between_threads() {
    use libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD};

    for (setting, value) in
        [(M_ARENA_MAX, 1), (M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 64 << 20)]
    {
        // SAFETY: it takes only numbers, and no other thread is running.
        unsafe { libc::mallopt(setting, value) };
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn share_between_threads() {}
