//! How well units' risks agree with what happened to them.

use recurtrees_classical::{PairCounts, RankCounts};

use crate::marks::Kind;
use crate::timeline::Timeline;

pub enum Outcomes<'a> {
    /// Each subject's observed event rate.
    Rates(&'a [f64]),
    /// Along paths a subject's later covariates reflect its events, so each event is compared only
    /// with the others at risk at that time, by the covariates in force then.
    RiskSets(&'a Timeline),
}

impl Outcomes<'_> {
    /// Units whose risk is NaN are left out. Ties earn half.
    pub(crate) fn concordance(&self, risks: &[f64]) -> f64 {
        let pairs = match self {
            Self::Rates(rates) => {
                let scored = rates.iter().zip(risks).filter(|(_, risk)| !risk.is_nan());
                let (rates, risks): (Vec<f64>, Vec<f64>) = scored.unzip();
                PairCounts::new(&rates, &risks)
            }
            Self::RiskSets(timeline) => risk_set_pairs(timeline, risks),
        };
        pairs.share(0.5)
    }
}

/// Pairs of a unit with an event and a unit at risk then without one.
fn risk_set_pairs(timeline: &Timeline, risks: &[f64]) -> PairCounts {
    let mut order: Vec<(f64, usize)> = (risks.iter().map(|risk| risk + 0.0).zip(0..))
        .filter(|(risk, _)| !risk.is_nan())
        .collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut ranks = vec![None; risks.len()];
    for (rank, tied) in (0u32..).zip(order.chunk_by(|a, b| a.0 == b.0)) {
        tied.iter().for_each(|&(_, unit)| ranks[unit] = Some(rank));
    }
    let rank_of = |unit: u32| ranks[unit as usize].map(|rank| rank as usize);

    let mut at_risk = RankCounts::new(order.len());
    let present = (0..)
        .zip(&timeline.present)
        .filter(|&(_, &present)| present);
    present
        .filter_map(|(unit, _)| rank_of(unit))
        .for_each(|rank| at_risk.add(rank, 1));
    let mut pairs = PairCounts::default();
    for together in timeline.marks.chunk_by(|a, b| a.key == b.key) {
        let scored = || {
            together
                .iter()
                .filter_map(|mark| Some((rank_of(mark.row)?, mark.amount)))
        };
        if together[0].is(Kind::Presence) {
            scored().for_each(|(rank, amount)| at_risk.add(rank, amount));
            continue;
        }
        scored().for_each(|(rank, _)| at_risk.add(rank, -1));
        let others = at_risk.below(order.len());
        for (rank, _) in scored() {
            let lower = at_risk.below(rank);
            pairs.comparable += others;
            pairs.concordant += lower;
            pairs.tied += at_risk.below(rank + 1) - lower;
        }
        scored().for_each(|(rank, _)| at_risk.add(rank, 1));
    }
    pairs
}
