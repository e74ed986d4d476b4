//! The memory that is left for a job.

use pyo3::prelude::*;
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Bytes, as this process sees them.
#[pyclass(frozen, get_all)]
struct Memory {
    /// What it can still take, within the limit of a container, a SLURM job or a systemd unit.
    available: u64,
    resident: u64,
    /// Its address space.
    mapped: u64,
}

#[pyfunction]
fn memory_now() -> Memory {
    let mut system = System::new();
    system.refresh_memory();
    let pid = sysinfo::get_current_pid().ok();
    let facts = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(pid.as_slice()), false, facts);
    let process = pid.and_then(|pid| system.process(pid));
    let groups = [
        system.cgroup_limits(),
        process.and_then(Process::cgroup_limits),
    ];
    // A group's `free_memory` counts cached files as used, though the kernel would drop them.
    let available = (groups.into_iter().flatten())
        .map(|limits| limits.total_memory.saturating_sub(limits.rss))
        .fold(system.available_memory(), u64::min);
    Memory {
        available,
        resident: process.map_or(0, Process::memory),
        mapped: process.map_or(0, Process::virtual_memory),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Memory>()?;
    module.add_function(wrap_pyfunction!(memory_now, module)?)
}
