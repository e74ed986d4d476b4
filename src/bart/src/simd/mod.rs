//! Vector code, written once over [`Lanes`] and compiled for each instruction set.

mod lanes;
pub mod math;
mod uniform;

use std::sync::LazyLock;

pub use lanes::{LOOK_UP, Lanes};
use recurtrees_core::{Error, Result};
pub use uniform::Uniforms;

/// Units to a mask word.
pub const WORD: usize = 64;

/// The values of the units that share one mask word.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Word(pub [f32; WORD]);

impl Word {
    pub const ZERO: Self = Self([0.0; WORD]);

    pub fn zeros(units: usize) -> Vec<Self> {
        vec![Self::ZERO; units.div_ceil(WORD)]
    }

    #[inline(always)]
    pub fn vectors<S: Lanes>(&self) -> &[S::f32s] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }

    #[inline(always)]
    pub fn vectors_mut<S: Lanes>(&mut self) -> &mut [S::f32s] {
        bytemuck::cast_slice_mut(std::slice::from_mut(self))
    }

    /// The values, padded with zeros to whole words.
    pub fn pack(values: impl ExactSizeIterator<Item = f32>) -> Vec<Self> {
        let mut words = Self::zeros(values.len());
        for (slot, value) in flat_mut(&mut words).iter_mut().zip(values) {
            *slot = value;
        }
        words
    }
}

/// A byte for each unit of a word.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Bytes(pub [u8; WORD]);

impl Bytes {
    pub const ZERO: Self = Self([0; WORD]);
}

#[inline(always)]
pub fn flat(words: &[Word]) -> &[f32] {
    bytemuck::cast_slice(words)
}

#[inline(always)]
pub fn flat_mut(words: &mut [Word]) -> &mut [f32] {
    bytemuck::cast_slice_mut(words)
}

/// Lists `first` plus the place of each set bit. They go four at a time, so that most words take the same branches.
#[inline(always)]
pub fn push_set_bits(mut bits: u64, first: u32, list: &mut Vec<u32>) {
    let length = list.len() + bits.count_ones() as usize;
    while bits != 0 {
        list.extend([(); 4].map(|()| {
            let lowest = bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
            first + lowest
        }));
    }
    list.truncate(length);
}

#[derive(Clone, Copy)]
pub enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable(pulp::Scalar128b),
}

impl InstructionSet {
    /// Those that this processor runs, best first.
    pub fn supported() -> impl Iterator<Item = (&'static str, Self)> {
        [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(|simd| ("avx512", Self::Avx512(simd))),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(|simd| ("avx2", Self::Avx2(simd))),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(|simd| ("neon", Self::Neon(simd))),
            Some(("portable", Self::Portable(pulp::Scalar128b))),
        ]
        .into_iter()
        .flatten()
    }
}

const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "portable"];

fn wanted() -> String {
    std::env::var("RECURTREES_SIMD")
        .unwrap_or_default()
        .trim()
        .to_lowercase()
}

/// The set named by `RECURTREES_SIMD` if the processor has it, or else the best.
pub static CHOSEN: LazyLock<(&str, InstructionSet)> = LazyLock::new(|| {
    InstructionSet::supported()
        .min_by_key(|(name, _)| *name != wanted())
        .expect("the portable set is always supported")
});

/// The name of the instruction set that the kernels use.
pub fn instruction_set() -> Result<&'static str> {
    match wanted() {
        name if name.is_empty() || NAMES.contains(&&*name) => Ok(CHOSEN.0),
        name => Err(Error::Invalid(format!(
            "RECURTREES_SIMD is {name:?}. Unset it, or set it to one of {}.",
            NAMES.join(", ")
        ))),
    }
}

/// The `FnOnce` bound matters: a closure inferred to be `FnMut` is called through a shim, which
/// need not be inlined and then leaves the body compiled without the instruction set.
#[inline(always)]
pub fn run_with<S: pulp::Simd, T>(simd: S, body: impl FnOnce() -> T) -> T {
    simd.vectorize(body)
}

/// Compiles the body for each instruction set and runs the chosen one. Whatever the body calls
/// must be `#[inline(always)]`, or it is compiled without the set.
macro_rules! vectorized {
    (|$simd:pat_param| $body:expr) => {
        $crate::simd::vectorized!($crate::simd::CHOSEN.1, |$simd| $body)
    };
    ($set:expr, |$simd:pat_param| $body:expr) => {{
        use $crate::simd::InstructionSet as Set;
        match $set {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(set) => $crate::simd::vectorized!(@run set, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(set) => $crate::simd::vectorized!(@run set, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(set) => $crate::simd::vectorized!(@run set, $simd, $body),
            Set::Portable(set) => $crate::simd::vectorized!(@run set, $simd, $body),
        }
    }};
    (@run $set:ident, $simd:pat_param, $body:expr) => {{
        let $simd = $set;
        $crate::simd::run_with($set, #[inline(always)] || $body)
    }};
}
pub(crate) use vectorized;
