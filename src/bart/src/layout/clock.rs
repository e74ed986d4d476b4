/// The periods in which at most one event can happen: those that end at the times of `grid`,
/// then ticks of equal width. A tick of zero is continuous time.
#[derive(Clone)]
pub struct Clock {
    /// Ascending. The first time only starts the first period. Empty for ticks throughout.
    pub grid: Vec<f64>,
    pub tick: f64,
}

/// In periods. It absorbs rounding in times that are meant to lie on a period's end.
const SLACK: f64 = 1e-7;

impl Clock {
    pub fn is_continuous(&self) -> bool {
        self.tick == 0.0
    }

    /// The length that a hazard refers to past the grid: a tick, or one unit of continuous time.
    pub fn unit(&self) -> f64 {
        if self.is_continuous() { 1.0 } else { self.tick }
    }

    /// The grid period that holds the moment just after `time`, as its end and its width.
    pub fn grid_period(&self, time: f64) -> Option<(f64, f64)> {
        let index = self.grid.partition_point(|&end| end <= time).max(1);
        let end = *self.grid.get(index)?;
        Some((end, end - self.grid[index - 1]))
    }

    /// Where the ticks take over, in time and in periods.
    fn ticks_start(&self) -> (f64, f64) {
        self.grid
            .last()
            .map_or((0.0, 0.0), |&last| (last, (self.grid.len() - 1) as f64))
    }

    /// `time`, counted in periods.
    #[inline]
    pub fn position(&self, time: f64) -> f64 {
        let (start, periods) = self.ticks_start();
        if time >= start || self.grid.is_empty() {
            return periods + (time - start) / self.unit();
        }
        let index = self.grid.partition_point(|&end| end <= time).max(1);
        let (from, to) = (self.grid[index - 1], self.grid[index]);
        (index - 1) as f64 + (time - from) / (to - from)
    }

    /// The time at a position that [`Self::last_end`] or [`Self::next_end`] gave.
    #[inline]
    pub fn time(&self, position: f64) -> f64 {
        let (start, periods) = self.ticks_start();
        if position >= periods || self.grid.is_empty() {
            return start + (position - periods) * self.unit();
        }
        self.grid[position as usize]
    }

    /// The latest end of a period at or before `position`.
    #[inline]
    pub fn last_end(&self, position: f64) -> f64 {
        if self.is_continuous() {
            position
        } else {
            (position + SLACK).floor()
        }
    }

    /// The earliest end of a period at or after `position`.
    #[inline]
    pub fn next_end(&self, position: f64) -> f64 {
        if self.is_continuous() {
            position
        } else {
            (position - SLACK).ceil()
        }
    }
}
