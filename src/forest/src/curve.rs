//! Mean cumulative functions, kept as the exact counts at their jumps.

use crate::marks::{Kind, Mark};

/// `count` of `at_risk` copies had an event, or died.
#[derive(Clone, Copy)]
pub(crate) struct Jump {
    /// As [`Mark::key`].
    pub key: u32,
    count: u64,
    at_risk: u32,
}

impl Jump {
    fn slot(self) -> u32 {
        self.key >> 2
    }

    fn is_death(self) -> bool {
        self.key & 3 == Kind::Death as u32
    }

    fn rate(self) -> f64 {
        self.count as f64 / f64::from(self.at_risk)
    }
}

/// Counts an event or a death. Marks with one key must come together.
pub(crate) fn record(jumps: &mut Vec<Jump>, mark: Mark, at_risk: i32) {
    match jumps.last_mut() {
        Some(last) if last.key == mark.key => last.count += mark.amount as u64,
        _ => jumps.push(Jump {
            key: mark.key,
            count: mark.amount as u64,
            at_risk: at_risk as u32,
        }),
    }
}

pub(crate) fn record_all(jumps: &mut Vec<Jump>, marks: &[Mark], mut at_risk: i32) {
    for &mark in marks {
        if mark.is(Kind::Presence) {
            at_risk += mark.amount;
        } else {
            record(jumps, mark, at_risk);
        }
    }
}

/// Merges a long run of sorted jumps into steps of about equal size, with the same final mean and
/// survival. Each step sits at the median time of its part.
///
/// Every leaf below a node reads what the node borrowed, so that must not grow with the cohort.
pub(crate) fn condense(jumps: Vec<Jump>) -> Vec<Jump> {
    const STEPS: usize = 64;
    const DENOMINATOR: u32 = 1 << 30;
    if jumps.len() <= 2 * STEPS {
        return jumps;
    }
    let mut totals = [0.0; 2];
    jumps
        .iter()
        .for_each(|jump| totals[usize::from(jump.is_death())] += jump.rate());
    let share = |jump: &Jump| jump.rate() / totals[usize::from(jump.is_death())];
    let (mut steps, mut first, mut part_share) = (Vec::new(), 0, 0.0);
    for (at, jump) in jumps.iter().enumerate() {
        part_share += share(jump);
        let goes_on = |next: &Jump| next.slot() == jump.slot() || part_share < 1.0 / STEPS as f64;
        if jumps.get(at + 1).is_some_and(goes_on) {
            continue;
        }
        let part = &jumps[first..=at];
        let past_half = |earlier: &&Jump| {
            part_share -= 2.0 * share(earlier);
            part_share <= 0.0
        };
        let slot = part.iter().find(past_half).unwrap_or(jump).slot();
        let alive: f64 = (part.iter().filter(|jump| jump.is_death()))
            .map(|death| 1.0 - death.rate())
            .product();
        for (kind, rate) in [
            (Kind::Event, mean_until(part, u32::MAX)),
            (Kind::Death, 1.0 - alive),
        ] {
            if rate > 0.0 {
                let count = (rate * f64::from(DENOMINATOR)).round() as u64;
                steps.push(Jump {
                    key: slot << 2 | kind as u32,
                    count,
                    at_risk: DENOMINATOR,
                });
            }
        }
        (first, part_share) = (at + 1, 0.0);
    }
    steps
}

/// Appends sorted jumps as variable-length integers, about four bytes a jump.
pub(crate) fn pack(jumps: &[Jump], bytes: &mut Vec<u8>) {
    const LONGEST: usize = 20;
    let (mut previous, mut end) = (0, bytes.len());
    bytes.resize(end + LONGEST * jumps.len(), 0);
    for &jump in jumps {
        let key = jump.key - std::mem::replace(&mut previous, jump.key);
        let written = postcard::to_slice(&(key, jump.count, jump.at_risk), &mut bytes[end..]);
        end += written.expect("there is room for the longest jump").len();
    }
    bytes.truncate(end);
}

pub(crate) fn unpack(mut bytes: &[u8], jumps: &mut Vec<Jump>) {
    let mut key = 0;
    while let Ok(((step, count, at_risk), rest)) = postcard::take_from_bytes::<(u32, _, _)>(bytes) {
        key += step;
        jumps.push(Jump {
            key,
            count,
            at_risk,
        });
        bytes = rest;
    }
}

/// The slot and size of each rise S(u−) dN(u) / Y(u) in the Ghosh-Lin mean, from sorted jumps.
/// Without deaths S is 1 and the mean is Nelson-Aalen's.
pub(crate) fn rises(jumps: &[Jump]) -> impl Iterator<Item = (u32, f64)> {
    let mut alive = 1.0;
    jumps.iter().filter_map(move |jump| {
        if jump.is_death() {
            alive *= 1.0 - jump.rate();
            return None;
        }
        Some((jump.slot(), alive * jump.rate()))
    })
}

/// The mean count over the first `slots` slots.
pub(crate) fn mean_until(jumps: &[Jump], slots: u32) -> f64 {
    rises(jumps)
        .take_while(|&(slot, _)| slot < slots)
        .map(|(_, rise)| rise)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn condensing_keeps_the_mean_within_half_a_step_and_its_end_exactly() {
        let mut jumps = Vec::new();
        for slot in 0..5000 {
            let at_risk = 6000 - slot as i32;
            record(&mut jumps, Mark::new(0, slot, Kind::Event, 2), at_risk);
            if slot % 7 == 0 {
                record(&mut jumps, Mark::new(0, slot, Kind::Death, 1), at_risk);
            }
        }
        let (mut bytes, mut steps) = (Vec::new(), Vec::new());
        pack(&condense(jumps.clone()), &mut bytes);
        unpack(&bytes, &mut steps);
        let end = mean_until(&jumps, u32::MAX);
        assert!(steps.len() <= 256);
        assert!((mean_until(&steps, u32::MAX) - end).abs() < 1e-6);
        for slots in (0..5000).step_by(13) {
            assert!((mean_until(&steps, slots) - mean_until(&jumps, slots)).abs() < end / 128.0);
        }
    }
}
