//! A node's follow-up as one list sorted by time, and the residuals that one pass over it gives.

/// At one time, the risk set changes first, then come events, then deaths.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Presence,
    Event,
    Death,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    /// A position among the node's rows.
    pub row: u32,
    /// Four times the slot, which is a position on the time grid, plus the kind.
    pub key: u32,
    /// Copies that join (or, if negative, leave) the risk set; or the count of events or deaths.
    pub amount: i32,
}

impl Mark {
    pub fn new(row: usize, slot: u32, kind: Kind, amount: i32) -> Self {
        Self {
            row: row as u32,
            key: slot << 2 | kind as u32,
            amount,
        }
    }

    /// The amount if the mark is of this kind, or else zero.
    #[inline(always)]
    pub fn amount_of(self, kind: Kind) -> i32 {
        std::hint::select_unpredictable(self.is(kind), self.amount, 0)
    }

    #[inline(always)]
    pub fn is(self, kind: Kind) -> bool {
        self.key & 3 == kind as u32
    }
}

pub(crate) fn count_events(marks: &[Mark]) -> i64 {
    marks
        .iter()
        .map(|mark| i64::from(mark.amount_of(Kind::Event)))
        .sum()
}

/// Adds each row's residual, times its copies, to `residuals`; `present` copies start at risk.
///
/// The residual is ∫dM(u) − ∫R(u)/Y(u) dMᴰ(u), where dM = dN − Y dN̄/Ȳ, dMᴰ is the same for deaths
/// and R(u) counts the node's events after u. Without deaths its sum over a child is the
/// pseudo-score U. With them it is the influence on the Ghosh-Lin mean, weighted by Y(u)/S(u−).
pub(crate) fn add_residuals(marks: &[Mark], present: i32, deaths: bool, residuals: &mut [f64]) {
    if deaths {
        sweep::<true>(marks, present, residuals);
    } else {
        sweep::<false>(marks, present, residuals);
    }
}

fn sweep<const DEATHS: bool>(marks: &[Mark], mut at_risk: i32, residuals: &mut [f64]) {
    let mut later_events = if DEATHS { count_events(marks) } else { 0 };
    let mut expected = 0.0;
    let mut terms = [0.0; 256];
    for marks in marks.chunks(terms.len()) {
        for (mark, term) in marks.iter().zip(&mut terms) {
            let (joining, events) = (mark.amount_of(Kind::Presence), mark.amount_of(Kind::Event));
            at_risk += joining;
            let share = 1.0 / f64::from(at_risk.max(1));
            let mut observed = f64::from(events);
            if DEATHS {
                later_events -= i64::from(events);
                observed -= f64::from(mark.amount_of(Kind::Death)) * later_events as f64 * share;
            }
            expected += observed * share;
            *term = observed + f64::from(joining) * expected;
        }
        // In a short loop of their own, the cache misses overlap.
        for (mark, term) in marks.iter().zip(&terms) {
            residuals[mark.row as usize] += term;
        }
    }
}
