//! A bootstrap sample. Each node owns a run of its rows, and a run of marks sorted by time.
//!
//! Loops here write every item and advance only some cursors, since a branch would be unpredictable.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::curve::{Jump, condense, record};
use crate::marks::{Kind, Mark, add_residuals, count_events};
use crate::split::{Mass, Row};
use crate::timeline::Timeline;

pub(crate) struct Node {
    pub index: u32,
    pub rows: Range<usize>,
    pub marks: Range<usize>,
    /// Copies at risk from the first slot.
    pub present: i32,
    pub size: u32,
    /// The parent's jumps at times when this node has nobody at risk.
    pub borrowed: Vec<Jump>,
}

/// One bootstrap sample, and room to divide it. It is reused from tree to tree.
#[derive(Default)]
pub(crate) struct Sample {
    pub rows: Vec<Row>,
    pub marks: Vec<Mark>,
    pub residuals: Vec<f64>,
    deaths: bool,
    late_entry: bool,
    /// Twice each row's new position, plus one if it moves right.
    places: Vec<u32>,
    right_rows: Vec<Row>,
    right_marks: Vec<Mark>,
}

impl Sample {
    pub fn draw(&mut self, timeline: &Timeline, copies: &[u8]) -> Node {
        (self.deaths, self.late_entry) = (timeline.deaths, timeline.late_entry);
        self.rows.resize(copies.len(), Row::default());
        self.places.resize(copies.len(), 0);
        self.marks.resize(timeline.marks.len(), Mark::default());
        let (mut rows, mut marks, mut present, mut size) = (0, 0, 0, 0);
        for (unit, &copies) in copies.iter().enumerate() {
            let row = Row {
                unit: unit as u32,
                present: i32::from(copies) * i32::from(timeline.present[unit]),
                mass: Mass::new(timeline.sizes[unit], copies),
            };
            (self.rows[rows], self.places[unit]) = (row, rows as u32);
            rows += usize::from(copies > 0);
            present += row.present;
            size += row.mass.size() * u32::from(copies > 0);
        }
        for mark in &timeline.marks {
            let (row, copies) = (self.places[mark.row as usize], copies[mark.row as usize]);
            self.marks[marks] = Mark {
                row,
                key: mark.key,
                amount: mark.amount * i32::from(copies),
            };
            marks += usize::from(copies > 0);
        }
        self.right_rows.resize(rows, Row::default());
        self.right_marks.resize(marks, Mark::default());
        Node {
            index: 0,
            rows: 0..rows,
            marks: 0..marks,
            present,
            size,
            borrowed: Vec::new(),
        }
    }

    pub fn find_residuals(&mut self, node: &Node) {
        self.residuals.clear();
        self.residuals.resize(node.rows.len(), 0.0);
        add_residuals(
            &self.marks[node.marks.clone()],
            node.present,
            self.deaths,
            &mut self.residuals,
        );
    }

    /// The node's events over those expected at the cohort's rate.
    pub fn event_ratio(&self, node: &Node, expected: &[f64], copies: &[u8]) -> f64 {
        let of_row = |row: &Row| expected[row.unit as usize] * f64::from(copies[row.unit as usize]);
        let expected: f64 = self.rows[node.rows.clone()].iter().map(of_row).sum();
        let events = count_events(&self.marks[node.marks.clone()]);
        if events == 0 {
            0.0
        } else {
            events as f64 / expected
        }
    }

    /// The children, of which the left is numbered `index`.
    pub fn divide(
        &mut self,
        node: &Node,
        index: u32,
        goes_left: impl Fn(u32) -> bool,
    ) -> [Node; 2] {
        let rows = &mut self.rows[node.rows.clone()];
        let marks = &mut self.marks[node.marks.clone()];
        let places = &mut self.places[..rows.len()];
        // Reading the bins in a loop of their own lets the cache misses overlap.
        for (place, row) in places.iter_mut().zip(&*rows) {
            *place = u32::from(!goes_left(row.unit));
        }
        let [left_borrowed, right_borrowed] = borrowed_jumps(marks, places, self.late_entry);
        let left_rows = divide_rows(rows, places, &mut self.right_rows);
        let left_marks = divide_marks(marks, places, &mut self.right_marks);
        let (right_present, right_size) = (rows[left_rows..].iter())
            .fold((0, 0), |(present, size), row| {
                (present + row.present, size + row.mass.size())
            });
        let (row_cut, mark_cut) = (node.rows.start + left_rows, node.marks.start + left_marks);
        [
            Node {
                index,
                rows: node.rows.start..row_cut,
                marks: node.marks.start..mark_cut,
                present: node.present - right_present,
                size: node.size - right_size,
                borrowed: left_borrowed,
            },
            Node {
                index: index + 1,
                rows: row_cut..node.rows.end,
                marks: mark_cut..node.marks.end,
                present: right_present,
                size: right_size,
                borrowed: right_borrowed,
            },
        ]
    }
}

/// For each side, the other's jumps at times when it has nobody at risk.
fn borrowed_jumps(marks: &[Mark], sides: &[u32], late_entry: bool) -> [Vec<Jump>; 2] {
    let mut borrowed = [Vec::new(), Vec::new()];
    let (mut left, mut right) = (0, 0);
    for &mark in marks.iter().rev() {
        let (side, joining) = (
            sides[mark.row as usize] as i32,
            mark.amount_of(Kind::Presence),
        );
        left -= joining * (1 - side);
        right -= joining * side;
        if left.min(right) > 0 {
            // Without late entry, risk sets only grow as time runs back.
            if !late_entry {
                break;
            }
        } else if joining == 0 {
            record(&mut borrowed[1 - side as usize], mark, left + right);
        }
    }
    borrowed.iter_mut().for_each(|jumps| jumps.reverse());
    borrowed.map(condense)
}

/// A stable partition that turns each side in `places` into a place. Returns the left's length.
#[inline(never)]
pub(crate) fn divide_rows(rows: &mut [Row], places: &mut [u32], spare: &mut [Row]) -> usize {
    let mut rights = 0;
    for (at, place) in places[..rows.len()].iter_mut().enumerate() {
        let (row, right, lefts) = (rows[at], *place, at - rights);
        (rows[lefts], spare[rights]) = (row, row);
        *place = select_unpredictable(right == 1, rights, lefts) as u32 * 2 + right;
        rights += right as usize;
    }
    let lefts = rows.len() - rights;
    rows[lefts..].copy_from_slice(&spare[..rights]);
    lefts
}

/// A stable partition that points marks at their rows' new places. Returns the left's length.
#[inline(never)]
fn divide_marks(marks: &mut [Mark], places: &[u32], spare: &mut [Mark]) -> usize {
    let mut rights = 0;
    for at in 0..marks.len() {
        let place = places[marks[at].row as usize];
        let mark = Mark {
            row: place / 2,
            ..marks[at]
        };
        (marks[at - rights], spare[rights]) = (mark, mark);
        rights += place as usize % 2;
    }
    let lefts = marks.len() - rights;
    marks[lefts..].copy_from_slice(&spare[..rights]);
    lefts
}
