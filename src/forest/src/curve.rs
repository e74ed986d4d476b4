//! Mean cumulative functions, kept as the exact counts at their jumps.

use serde::{Deserialize, Serialize};

use crate::marks::{Kind, Mark};

/// `count` of `at_risk` copies had an event, or died.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Jump {
    /// As [`Mark::key`].
    pub key: u32,
    count: u64,
    at_risk: u32,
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

/// Appends sorted jumps as variable-length integers, about four bytes a jump.
pub(crate) fn pack(jumps: &[Jump], mut bytes: Vec<u8>) -> Vec<u8> {
    let mut previous = 0;
    for &jump in jumps {
        let key = jump.key - std::mem::replace(&mut previous, jump.key);
        bytes = postcard::to_extend(&Jump { key, ..jump }, bytes).expect("a vector can grow");
    }
    bytes
}

pub(crate) fn unpack(mut bytes: &[u8], jumps: &mut Vec<Jump>) {
    let mut key = 0;
    while let Ok((jump, rest)) = postcard::take_from_bytes::<Jump>(bytes) {
        key += jump.key;
        jumps.push(Jump { key, ..jump });
        bytes = rest;
    }
}

/// The slot and size of each rise S(u−) dN(u) / Y(u) in the Ghosh-Lin mean, from sorted jumps.
/// Without deaths S is 1 and the mean is Nelson-Aalen's.
pub(crate) fn rises(jumps: &[Jump]) -> impl Iterator<Item = (u32, f64)> {
    let mut alive = 1.0;
    jumps.iter().filter_map(move |jump| {
        let rate = jump.count as f64 / f64::from(jump.at_risk);
        if jump.key & 3 == Kind::Death as u32 {
            alive *= 1.0 - rate;
            return None;
        }
        Some((jump.key >> 2, alive * rate))
    })
}

/// The mean count over the first `slots` slots.
pub(crate) fn mean_until(jumps: &[Jump], slots: u32) -> f64 {
    rises(jumps)
        .take_while(|&(slot, _)| slot < slots)
        .map(|(_, rise)| rise)
        .sum()
}
