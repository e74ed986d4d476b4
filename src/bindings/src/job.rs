//! Runs Rust work off the interpreter, with progress and Ctrl-C.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use recurtrees_core::{Monitor, Result};

pyo3::import_exception!(recurtrees._base.errors, DataError);

const POLL: Duration = Duration::from_millis(50);

/// `recurtrees._runtime.execution.Job`.
#[derive(FromPyObject)]
pub struct Job {
    threads: usize,
    advance: Py<PyAny>,
}

impl Job {
    /// Each job has its own pool, because a global one does not survive a fork.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Monitor) -> Result<T> + Send,
    ) -> PyResult<T> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads)
            .build()
            .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        let monitor = &Monitor::default();
        let report = || {
            Python::attach(|py| {
                py.check_signals()?;
                self.advance.call1(py, (monitor.take_steps(),)).map(drop)
            })
        };
        py.detach(|| {
            pool.in_place_scope(|scope| {
                let (sender, receiver) = channel();
                scope.spawn(move |_| drop(sender.send(work(monitor))));
                loop {
                    let received = receiver.recv_timeout(POLL);
                    report().inspect_err(|_| monitor.cancel())?;
                    match received {
                        Ok(result) => {
                            return result.map_err(|error| DataError::new_err(error.to_string()));
                        }
                        Err(RecvTimeoutError::Timeout) => {}
                        // The scope resumes the worker's panic.
                        Err(lost) => return Err(PyRuntimeError::new_err(lost.to_string())),
                    }
                }
            })
        })
    }
}
