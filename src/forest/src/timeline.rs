//! The training cohort's follow-up, sorted once for all trees.

use rayon::prelude::*;
use recurtrees_core::{Error, Monitor, Result, Spells};

use crate::marks::{Kind, Mark, add_residuals};
use crate::units::{Piece, Units};

/// A subject's size. Its units share it in proportion to their time at risk.
pub(crate) const SUBJECT: u32 = 128;
const MAX_SUBJECTS: usize = 30_000_000;
const MAX_TIED_EVENTS: u32 = 1_000_000;

pub struct Timeline {
    pub(crate) marks: Vec<Mark>,
    /// Per unit: at risk from the first slot, which needs no mark.
    pub(crate) present: Vec<bool>,
    pub(crate) sizes: Vec<u8>,
    pub(crate) deaths: bool,
    /// Whether any unit joins the risk set after the first slot.
    pub(crate) late_entry: bool,
}

/// The number of grid times up to and including `time`.
pub(crate) fn slots_until(grid: &[f64], time: f64) -> u32 {
    grid.partition_point(|&point| point <= time) as u32
}

impl Timeline {
    /// `grid` holds every time of an event and, for whole subjects, of a death, ascending.
    pub fn new(spells: &Spells, units: &Units, grid: &[f64], monitor: &Monitor) -> Result<Self> {
        const BLOCK: usize = 2048;
        let subjects = spells.subjects();
        if subjects > MAX_SUBJECTS || spells.events.iter().any(|&tied| tied > MAX_TIED_EVENTS) {
            return Err(Error::Invalid(format!(
                "A forest takes at most {MAX_SUBJECTS} subjects, and {MAX_TIED_EVENTS} events of \
                 one subject at one time. Check the event column."
            )));
        }
        let deaths = !units.follow_paths() && spells.death.contains(&true);
        let empty = || Self {
            marks: Vec::new(),
            present: Vec::new(),
            sizes: Vec::new(),
            deaths,
            late_entry: false,
        };
        let describe_block = |first: usize| {
            monitor.check()?;
            let (mut block, mut pieces) = (empty(), Vec::new());
            for subject in first..subjects.min(first + BLOCK) {
                pieces.clear();
                units.pieces(spells, subject, |piece| pieces.push(piece));
                let (owned, first_size) = (units.of(subject..subject + 1), block.sizes.len());
                for unit in owned.clone() {
                    let own = &pieces[pieces.partition_point(|piece| piece.unit < unit)..];
                    block.add_unit(
                        &own[..own.partition_point(|piece| piece.unit == unit)],
                        grid,
                    );
                }
                share_size(&pieces, owned.start, &mut block.sizes[first_size..]);
                if deaths && spells.death[subject] {
                    let slot = slots_until(grid, spells.exit(subject)) - 1;
                    block.marks.push(Mark::new(subject, slot, Kind::Death, 1));
                }
            }
            Ok(block)
        };
        let firsts = (0..subjects).into_par_iter().step_by(BLOCK);
        let blocks: Vec<Self> = firsts.map(describe_block).collect::<Result<_>>()?;
        let mut whole = empty();
        whole.marks = sorted_marks(&blocks, grid.len(), monitor)?;
        for block in blocks {
            whole.late_entry |= block.late_entry;
            whole.present.extend(block.present);
            whole.sizes.extend(block.sizes);
        }
        Ok(whole)
    }

    fn add_unit(&mut self, pieces: &[Piece], grid: &[f64]) {
        let mut present = false;
        for run in pieces.chunk_by(|a, b| a.stop == b.start) {
            let unit = run[0].unit;
            let join = slots_until(grid, run[0].start);
            let leave = slots_until(grid, run[run.len() - 1].stop);
            if join == leave {
                continue;
            }
            if join == 0 {
                present = true;
            } else {
                self.late_entry = true;
                self.marks.push(Mark::new(unit, join, Kind::Presence, 1));
            }
            for piece in run.iter().filter(|piece| piece.events > 0) {
                let slot = slots_until(grid, piece.stop) - 1;
                self.marks
                    .push(Mark::new(unit, slot, Kind::Event, piece.events as i32));
            }
            self.marks.push(Mark::new(unit, leave, Kind::Presence, -1));
        }
        self.present.push(present);
        self.sizes.push(0);
    }

    /// Each unit's residual in the whole cohort.
    pub fn residuals(&self) -> Vec<f64> {
        let mut residuals = vec![0.0; self.present.len()];
        let present = self.present.iter().filter(|&&present| present).count();
        add_residuals(&self.marks, present as i32, self.deaths, &mut residuals);
        residuals
    }

    /// Each unit's expected events at the whole cohort's rate, when there are no deaths.
    pub(crate) fn expected_events(&self) -> Vec<f64> {
        let mut expected: Vec<f64> = self.residuals().iter().map(|residual| -residual).collect();
        for mark in &self.marks {
            expected[mark.row as usize] += f64::from(mark.amount_of(Kind::Event));
        }
        expected
    }
}

/// Rounds running totals, so that the shares add up to exactly one subject.
fn share_size(pieces: &[Piece], first_unit: usize, sizes: &mut [u8]) {
    let total: f64 = pieces.iter().map(|piece| piece.stop - piece.start).sum();
    let (mut elapsed, mut given) = (0.0, 0);
    for piece in pieces {
        elapsed += piece.stop - piece.start;
        let due = (elapsed / total * f64::from(SUBJECT) + 0.5) as u8;
        sizes[piece.unit - first_unit] += due.saturating_sub(given);
        given = due;
    }
}

/// A stable counting sort by key.
fn sorted_marks(blocks: &[Timeline], slots: usize, monitor: &Monitor) -> Result<Vec<Mark>> {
    let mut next = vec![0usize; 4 * (slots + 1)];
    for mark in blocks.iter().flat_map(|block| &block.marks) {
        next[mark.key as usize] += 1;
    }
    let mut total = 0;
    for count in &mut next {
        total += std::mem::replace(count, total);
    }
    let mut sorted = vec![Mark::default(); total];
    for block in blocks {
        monitor.check()?;
        for &mark in &block.marks {
            sorted[next[mark.key as usize]] = mark;
            next[mark.key as usize] += 1;
        }
    }
    Ok(sorted)
}
