//! The only crate that knows Python: it converts arrays, releases the interpreter and calls.

mod bart;
mod binning;
mod classical;
mod cohort;
mod cox;
mod forest;
mod job;
mod memory;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    bart::register(module)?;
    binning::register(module)?;
    classical::register(module)?;
    cox::register(module)?;
    forest::register(module)?;
    memory::register(module)
}
