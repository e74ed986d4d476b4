//! Who is at risk, and who has an event, at each event time of each stratum.

use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;

use super::Rows;
use crate::linear::{add_scaled, fill_rows, scatter};

/// Lists of items, one for each key.
pub struct Lists<T> {
    offsets: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// A counting sort, which keeps the order within each key.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut offsets = vec![0; keys + 2];
        pairs
            .clone()
            .for_each(|(key, _)| offsets[key as usize + 2] += 1);
        for key in 2..offsets.len() {
            offsets[key] += offsets[key - 1];
        }
        let mut items = vec![T::default(); offsets[keys + 1]];
        for (key, item) in pairs {
            let next = &mut offsets[key as usize + 1];
            items[*next] = item;
            *next += 1;
        }
        Self { offsets, items }
    }

    pub fn of(&self, key: usize) -> &[T] {
        &self.items[self.offsets[key]..self.offsets[key + 1]]
    }
}

/// A row as slots: at risk in `after + 1..=last`, with its events in `last`.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub after: u32,
    pub last: u32,
    pub events: u32,
}

/// A slot is an event time of a stratum, or a time of death in Ghosh and Lin's model. Each
/// stratum opens with an empty slot at time −∞, where its cumulative sums are zero.
pub struct RiskSets {
    /// Stratum `s` owns slots `strata[s]..strata[s + 1]`.
    pub strata: Vec<u32>,
    pub time: Vec<f64>,
    /// By pattern.
    pub spans: Lists<Span>,
    /// Pattern, `after` and `last` of each unbroken run of spans.
    pub runs: Vec<(u32, u32, u32)>,
    /// By slot: the patterns with events, and how many each has.
    pub tied: Lists<(u32, u32)>,
    /// Events by slot.
    pub events: Vec<u64>,
    /// Pattern and slot of each row whose event shares its slot.
    ties: Vec<(u32, u32)>,
}

impl RiskSets {
    pub fn new(rows: Rows, patterns: usize) -> Self {
        let (strata, time) = event_times(rows);
        let locate = |row: usize| {
            let stratum = rows.stratum[row] as usize;
            let times = &time[strata[stratum] as usize + 1..strata[stratum + 1] as usize];
            let slot = |at: f64| strata[stratum] + times.partition_point(|&t| t <= at) as u32;
            let (last, events) = (slot(rows.stop[row]), rows.events[row]);
            // A row is at risk for its own event, even if rounding has left it no length.
            let after = slot(rows.start[row]).min(last - u32::from(events > 0));
            (
                rows.pattern[row],
                Span {
                    after,
                    last,
                    events,
                },
            )
        };
        let mut spans: Vec<_> = (0..rows.stop.len()).into_par_iter().map(locate).collect();
        spans.retain(|(_, span)| span.after < span.last);

        // A pattern that leaves and comes straight back changes no risk set.
        let joined = spans.chunk_by(|(a, left), (b, right)| a == b && left.last == right.after);
        let runs: Vec<_> = joined
            .map(|run| (run[0].0, run[0].1.after, run[run.len() - 1].1.last))
            .collect();
        let with_events = spans.iter().filter(|(_, span)| span.events > 0);
        let slots = time.len();
        let pairs = with_events
            .clone()
            .map(|&(pattern, span)| (span.last, (pattern, span.events)));
        let (tied, by_pattern) = rayon::join(
            || Lists::new(slots, pairs),
            || Lists::new(patterns, spans.iter().copied()),
        );
        let events: Vec<u64> = (0..slots)
            .map(|slot| tied.of(slot).iter().map(|row| u64::from(row.1)).sum())
            .collect();
        let ties = with_events.map(|&(pattern, span)| (pattern, span.last));
        let ties = ties
            .filter(|&(_, slot)| events[slot as usize] > 1)
            .collect();
        Self {
            strata,
            time,
            spans: by_pattern,
            runs,
            tied,
            events,
            ties,
        }
    }

    pub fn slots(&self) -> usize {
        self.time.len()
    }

    /// Each stratum's slots, without the opening one.
    pub fn event_slots(&self) -> impl Iterator<Item = Range<usize>> {
        (self.strata.windows(2)).map(|ends| ends[0] as usize + 1..ends[1] as usize)
    }

    /// For each event slot, the sum over its risk set of what `add(total, sign, pattern)` adds.
    pub fn sums(&self, width: usize, add: impl Fn(&mut [f64], f64, usize) + Sync) -> Array2<f64> {
        let mut sums = scatter(
            &self.runs,
            self.slots(),
            width,
            |sums, &(pattern, after, last)| {
                for (sign, slot) in [(1.0, last), (-1.0, after)] {
                    add(
                        &mut sums[slot as usize * width..][..width],
                        sign,
                        pattern as usize,
                    );
                }
            },
        );
        // Backwards, so that nothing is subtracted when everyone enters at the start.
        let values = sums.as_slice_mut().expect("the sums are row-major");
        for slot in self.event_slots().flat_map(|slots| slots.skip(1).rev()) {
            let (earlier, later) = values.split_at_mut(slot * width);
            add_scaled(&mut earlier[(slot - 1) * width..], 1.0, later);
        }
        sums
    }

    /// The same over the rows with events. It is left at zero where there are no ties, since
    /// Efron's formulas do not need it there.
    pub fn tied_sums(
        &self,
        width: usize,
        add: impl Fn(&mut [f64], f64, usize) + Sync,
    ) -> Array2<f64> {
        scatter(&self.ties, self.slots(), width, |sums, &(pattern, slot)| {
            add(
                &mut sums[slot as usize * width..][..width],
                1.0,
                pattern as usize,
            );
        })
    }

    /// Running sums, within each stratum, of what `fill` writes for each event slot.
    pub fn cumulative(&self, width: usize, fill: impl Fn(usize, &mut [f64]) + Sync) -> Array2<f64> {
        let mut sums = fill_rows(self.slots(), width, |slot, row| {
            if self.time[slot].is_finite() {
                fill(slot, row);
            }
        });
        let values = sums.as_slice_mut().expect("the sums are row-major");
        for slot in self.event_slots().flatten() {
            let (earlier, later) = values.split_at_mut(slot * width);
            add_scaled(later, 1.0, &earlier[(slot - 1) * width..]);
        }
        sums
    }

    pub fn running(&self, step: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
        self.cumulative(1, |slot, row| row[0] = step(slot))
            .into_raw_vec_and_offset()
            .0
    }
}

fn event_times(rows: Rows) -> (Vec<u32>, Vec<f64>) {
    let mut by_stratum = vec![vec![f64::NEG_INFINITY]; rows.strata];
    for row in (0..rows.stop.len()).filter(|&row| rows.events[row] > 0 || rows.died(row)) {
        by_stratum[rows.stratum[row] as usize].push(rows.stop[row]);
    }
    let (mut strata, mut time) = (vec![0], Vec::new());
    for mut times in by_stratum {
        times.par_sort_unstable_by(f64::total_cmp);
        times.dedup();
        time.append(&mut times);
        strata.push(time.len() as u32);
    }
    (strata, time)
}
