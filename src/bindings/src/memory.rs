//! The memory that is left for a job.

use pyo3::prelude::*;
use sysinfo::System;

#[pyfunction]
fn available_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    // A container's `free_memory` counts cached files as used, though the kernel would drop them.
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| {
        limits.total_memory.saturating_sub(limits.rss)
    });
    system.available_memory().min(in_container)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(available_memory, module)?)
}
