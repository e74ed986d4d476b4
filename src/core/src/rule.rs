/// The bin of a missing value.
pub const MISSING: u8 = u8::MAX;

/// Sends left the bins `first..=first + span`, wrapping past [`MISSING`] to 0.
///
/// One wrapping comparison covers thresholds with missing values on either side, single levels
/// and "is missing", so vector code needs no cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Rule {
    pub variable: u16,
    pub first: u8,
    pub span: u8,
}

impl Rule {
    /// Bins up to and including `cut`.
    pub fn at_most(variable: u16, cut: u8, missing_left: bool) -> Self {
        let first = if missing_left { MISSING } else { 0 };
        Self {
            variable,
            first,
            span: cut.wrapping_sub(first),
        }
    }

    pub fn equal(variable: u16, bin: u8) -> Self {
        Self {
            variable,
            first: bin,
            span: 0,
        }
    }

    /// The last bin that goes left.
    pub fn last(self) -> u8 {
        self.first.wrapping_add(self.span)
    }

    #[inline(always)]
    pub fn goes_left(self, bin: u8) -> bool {
        bin.wrapping_sub(self.first) <= self.span
    }
}
