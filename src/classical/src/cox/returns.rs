//! When a subject who is admitted at a jump of the baseline is next at risk.

use super::baseline::Hazard;
use super::expected::Stays;

/// Beyond this many pairs of admission and return, simulating histories costs less.
const MAX_PAIRS: usize = 1 << 20;

/// For entry (slot 0) and then each slot of one stratum: the first slot at risk after the stay, and
/// its chance. The slot after the last stands for never.
pub struct Returns(Vec<Vec<(u32, f64)>>);

impl Returns {
    /// `None` if there are too many.
    pub fn new(hazard: Hazard, stays: Stays, tolerance: f64) -> Option<Self> {
        let first_after = |time: f64| hazard.slot(0, time + tolerance) + 1;
        let distinct = stays.after_event.chunk_by(|a, b| a == b).count();
        let longest = stays.after_event[stays.after_event.len() - 1];
        let admissions = || hazard.slots(0).skip(1);
        let mut pairs = 0;
        for slot in admissions() {
            pairs += distinct.min(first_after(hazard.time[slot] + longest) - slot);
            if pairs > MAX_PAIRS {
                return None;
            }
        }
        let after = |admitted: f64, lengths: &[f64]| {
            let (mut returns, mut left) = (Vec::new(), lengths);
            while let Some(shortest) = left.first() {
                let slot = first_after(admitted + shortest);
                let next = hazard.time.get(slot).copied().unwrap_or(f64::INFINITY);
                let alike = left.partition_point(|length| admitted + length + tolerance < next);
                returns.push((slot as u32, alike as f64 / lengths.len() as f64));
                left = &left[alike..];
            }
            returns
        };
        let later = admissions().map(|slot| after(hazard.time[slot], stays.after_event));
        let at_entry = after(0.0, stays.at_entry);
        Some(Self(std::iter::once(at_entry).chain(later).collect()))
    }

    /// Spreads the chance of a stay that begins at `slot` over the slots at which it can end.
    pub fn schedule(&self, slot: usize, chance: f64, returning: &mut [f64]) {
        for &(back, share) in &self.0[slot] {
            returning[back as usize] += chance * share;
        }
    }
}
