//! The baseline's jumps as a few hundred steps of time, and where stays that begin in each end.

use super::Process;

/// Up to this many times of events, each is a step and the forward equations are exact.
const EXACT_STEPS: usize = 512;
/// Beyond that, jumps are merged into about this many steps...
const MERGED_STEPS: usize = 256;
/// ...none with more than this fraction of the jumps before it, so that early times stay precise.
const GROWTH: usize = 16;

/// One time of events, or several that are spread evenly over `(start, end]`.
pub struct Step {
    start: f64,
    end: f64,
    pub times: usize,
    /// The baseline's rise in each stratum.
    pub rises: Vec<f64>,
    /// The rise in the baseline of death before the step's events, and at their very time.
    pub deaths: [f64; 2],
    pub returns: Returns,
}

/// When those who are admitted are next at risk.
#[derive(Default)]
pub struct Returns {
    /// The share that is back within the step of admission.
    pub at_once: f64,
    /// The shares that are back for the following steps, in order.
    pub later: Vec<f64>,
}

pub struct Steps {
    pub steps: Vec<Step>,
    pub from_entry: Returns,
    tolerance: f64,
}

impl Step {
    fn middle(&self) -> f64 {
        self.start.midpoint(self.end)
    }
}

impl Steps {
    pub fn new(process: &Process) -> Self {
        let (events, tolerance) = (process.events, process.tolerance);
        let mut times: Vec<f64> = events
            .time
            .iter()
            .copied()
            .filter(|t| t.is_finite())
            .collect();
        times.sort_by(f64::total_cmp);
        times.dedup();
        let widest = match times.len() {
            ..=EXACT_STEPS => 1,
            count => count.div_ceil(MERGED_STEPS),
        };
        let (mut steps, mut first, mut deaths_so_far) = (Vec::new(), 0, 0.0);
        while first < times.len() {
            let count = (first / GROWTH).clamp(1, widest).min(times.len() - first);
            let before = first.checked_sub(1).map_or(f64::NEG_INFINITY, |k| times[k]);
            let end = times[first + count - 1];
            let start = if count == 1 { end } else { before };
            let reach = if count == 1 { tolerance } else { 0.0 };
            let deaths = [-reach, reach].map(|shift| {
                let level = process.deaths.at(0, start.midpoint(end) + shift);
                (level - std::mem::replace(&mut deaths_so_far, level)).max(0.0)
            });
            let rise = |stratum| events.at(stratum, end) - events.at(stratum, before);
            steps.push(Step {
                start,
                end,
                times: count,
                rises: (0..events.count()).map(rise).collect(),
                deaths,
                returns: Returns::default(),
            });
            first += count;
        }
        let after_event = shares(process.stays.after_event);
        for index in 0..steps.len() {
            let (admitted, end) = (steps[index].middle(), steps[index].end);
            let own = Some(end - admitted);
            steps[index].returns =
                Returns::new(admitted + tolerance, own, &after_event, &steps[index + 1..]);
        }
        Self {
            from_entry: Returns::new(tolerance, None, &shares(process.stays.at_entry), &steps),
            steps,
            tolerance,
        }
    }

    /// The means at `times`, from those at the end of each step.
    pub fn read(&self, means: &[f64], times: &[f64]) -> Vec<f64> {
        let at = |&time: &f64| {
            let done = (self.steps).partition_point(|step| step.end - self.tolerance <= time);
            let before = done.checked_sub(1).map_or(0.0, |step| means[step]);
            match self.steps.get(done) {
                Some(step) if step.start < time => {
                    before + (means[done] - before) * (time - step.start) / (step.end - step.start)
                }
                _ => before,
            }
        };
        times.iter().map(at).collect()
    }
}

impl Returns {
    /// One who is back part of the way through a step is split between it and the next, so that
    /// the time at risk is right on average. `own` is what is left of the step of admission.
    fn new(admitted: f64, own: Option<f64>, lengths: &[(f64, f64)], ahead: &[Step]) -> Self {
        let (mut returns, mut next) = (Self::default(), 0);
        for &(length, share) in lengths {
            let back = admitted + length;
            next += ahead[next..].partition_point(|step| step.end <= back);
            let Some(step) = ahead.get(next) else {
                returns.at_once += own.map_or(0.0, |own| share * in_time(length, own));
                continue;
            };
            returns.later.resize(next + 2, 0.0);
            let at_once = own.map_or(0.0, |own| share * in_time(length, own));
            let missed = match back > step.start {
                true => (back - step.start) / (step.end - step.start),
                false => 0.0,
            };
            returns.at_once += at_once;
            returns.later[next] += (share - at_once) * (1.0 - missed);
            returns.later[next + 1] += (share - at_once) * missed;
        }
        while returns.later.pop_if(|share| *share == 0.0).is_some() {}
        returns
    }
}

/// The part of a span that is left after a stay which begins with it.
fn in_time(length: f64, span: f64) -> f64 {
    if length < span {
        1.0 - length / span
    } else {
        0.0
    }
}

/// The distinct lengths, each with its chance.
fn shares(lengths: &[f64]) -> Vec<(f64, f64)> {
    let alike = lengths.chunk_by(|a, b| a == b);
    (alike.map(|same| (same[0], same.len() as f64 / lengths.len() as f64))).collect()
}
