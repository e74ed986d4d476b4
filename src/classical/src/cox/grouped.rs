//! The baseline of proportional hazards in grouped time.
//!
//! On a grid a subject has one event or none at each time, yet its relative risk r times Breslow's
//! jump can be far above one. Its chance is then 1 − exp(−r h), where h makes the chances of those
//! at risk add up to the events that were seen.

use super::likelihood::Point;
use super::risk_sets::RiskSets;

/// Risks are pooled in this many bands, evenly spaced on the log scale below the highest.
const BANDS: usize = 48;
const BAND_WIDTH: f64 = 0.25;
/// Where everyone at risk had an event h is infinite, so this many are taken to have had none.
const SPARED: f64 = 0.1;
const MAX_STEPS: usize = 200;
const TOLERANCE: f64 = 1e-9;

/// The cumulative hazard by slot, or `None` if Breslow's gives no chance above one.
pub fn hazard(sets: &RiskSets, point: &Point) -> Option<Vec<f64>> {
    let highest = point.risk.iter().copied().fold(0.0, f64::max);
    let sums = sets.sums(2 * BANDS, |total, sign, pattern| {
        let risk = point.risk[pattern];
        let band = (((highest / risk).ln() / BAND_WIDTH) as usize).min(BANDS - 1);
        total[2 * band] += sign;
        total[2 * band + 1] += sign * risk;
    });
    // The number at risk and their mean risk.
    let bands = |slot: usize| {
        let pairs = (0..BANDS).map(|band| (sums[(slot, 2 * band)], sums[(slot, 2 * band + 1)]));
        let present = pairs.filter(|&(count, risk)| count > 0.0 && risk > 0.0);
        (present.map(|(count, risk)| (count, risk / count))).collect::<Vec<_>>()
    };
    let events = |slot: usize| sets.events[slot] as f64;
    let is_impossible = |slot: usize| {
        let jump = events(slot) / point.total_risk(slot);
        (bands(slot).iter()).any(|&(_, risk)| risk * jump > 1.0 + TOLERANCE)
    };
    (sets.event_slots().flatten().any(is_impossible))
        .then(|| sets.running(|slot| jump(&bands(slot), events(slot))))
}

/// Newton's method rises to the root from zero, since the sum of the chances is concave.
fn jump(bands: &[(f64, f64)], events: f64) -> f64 {
    let events = events.min(bands.iter().map(|band| band.0).sum::<f64>() - SPARED);
    let mut jump = 0.0;
    for _ in 0..MAX_STEPS {
        let (mut short, mut slope) = (events, 0.0);
        for &(count, risk) in bands {
            let chance = -f64::exp_m1(-risk * jump);
            short -= count * chance;
            slope += count * risk * (1.0 - chance);
        }
        if short < TOLERANCE * events || slope <= 0.0 {
            break;
        }
        jump += short / slope;
    }
    jump
}
