//! What is expected by horizons before the last, read from the stretches that a run kept.

use super::{Expected, NextEvent, Positions, count_before, periods_between};
use crate::forecast::stretch::Risks;
use crate::simd::{Lanes, WORD, Word};

/// Where a pass over ascending horizons has got to: each lane's latest stretch to have begun.
pub struct Cursor {
    /// All lanes have begun the stretches before this one.
    first: usize,
    from: Positions,
    risks: Risks,
    before: Expected,
}

impl Cursor {
    pub const START: Self = Self {
        first: 0,
        from: [f64::MIN; WORD],
        risks: Risks::NONE,
        before: Expected::NOTHING,
    };
}

impl NextEvent<'_> {
    /// What is expected by earlier horizons than the ends. They must ascend from call to call, and
    /// be infinite in unused lanes. Only `event` is complete unless `everything` is set.
    #[inline(always)]
    pub fn expected_by(
        &self,
        simd: impl Lanes,
        horizons: &Positions,
        cursor: &mut Cursor,
        everything: bool,
    ) -> Expected {
        let earlier = self.earlier.as_deref().unwrap_or_default();
        for (stretch, before) in self.stretches.iter().zip(earlier).skip(cursor.first) {
            match count_before(&stretch.from, horizons) {
                0 => break,
                WORD => cursor.first += 1,
                _ => {}
            }
            let mut begun = Word::ZERO;
            for lane in 0..WORD {
                begun.0[lane] = if stretch.from[lane] < horizons[lane] {
                    1.0
                } else {
                    0.0
                };
                let from = if stretch.from[lane] < horizons[lane] {
                    stretch.from[lane]
                } else {
                    f64::MIN
                };
                cursor.from[lane] = if from > cursor.from[lane] {
                    from
                } else {
                    cursor.from[lane]
                };
            }
            let (to, risks) = (&mut cursor.risks, &stretch.risks);
            copy_where(simd, &begun, &risks.event, &mut to.event);
            copy_where(simd, &begun, &risks.death, &mut to.death);
            copy_where(simd, &begun, &risks.frailty_rate, &mut to.frailty_rate);
            copy_where(simd, &begun, &risks.reached, &mut to.reached);
            copy_where(simd, &begun, &before.event, &mut cursor.before.event);
            if everything {
                copy_where(simd, &begun, &before.death, &mut cursor.before.death);
                copy_where(simd, &begun, &before.alive, &mut cursor.before.alive);
                copy_where(simd, &begun, &before.in_stay, &mut cursor.before.in_stay);
            }
        }
        let mut ends = *horizons;
        for lane in 0..WORD {
            let end = if ends[lane] < self.end[lane] {
                ends[lane]
            } else {
                self.end[lane]
            };
            ends[lane] = if cursor.from[lane] > f64::MIN {
                end
            } else {
                f64::MIN
            };
        }
        let periods = periods_between(&cursor.from, &ends);
        let departures = cursor
            .risks
            .departures(self.parts, &self.frailty_shape, &periods);
        let mut expected = cursor.before;
        expected.add(
            &cursor.risks,
            &departures,
            &self.widths(&cursor.from, &ends),
        );
        expected
    }
}

#[inline(always)]
fn copy_where<S: Lanes>(simd: S, chosen: &Word, from: &Word, to: &mut Word) {
    let lanes = chosen.vectors::<S>().iter().zip(from.vectors::<S>());
    for ((&chosen, &new), old) in lanes.zip(to.vectors_mut::<S>()) {
        *old = simd.select_f32s(simd.less_than_f32s(simd.splat_f32s(0.0), chosen), new, *old);
    }
}
