//! The mean of simulated histories, for a baseline whose clock restarts at each event.

use rand::{RngExt, SeedableRng};
use recurtrees_core::{Error, Monitor, Result, Stream, stream};

use super::{Process, Risk, Tally, by_count};

/// Long paths vary little, so fewer are run: the next power of two once this average is used up.
const STEPS_PER_PATH: usize = 16;
const MAX_PATH_STEPS: usize = 1_000_000;
/// Candidate times arrive this many times faster than events. See [`Process::simulate_path`].
const OVERSAMPLING: f64 = 2.0;

impl Process<'_> {
    /// Every node reuses the same random numbers, so that the mean is smooth in the risk.
    pub(super) fn simulate(&self, risk: Risk, tally: &mut Tally, monitor: &Monitor) -> Result<()> {
        let (mut paths, mut steps) = (0, 0);
        let mut seeds = stream(0, [0; 3]);
        while paths < self.paths
            && !(steps > STEPS_PER_PATH * self.paths as usize && paths.is_power_of_two())
        {
            monitor.check()?;
            steps += self.simulate_path(risk, paths, &mut Stream::from_rng(&mut seeds), tally)?;
            paths += 1;
        }
        tally
            .counts
            .iter_mut()
            .for_each(|count| *count /= f64::from(paths));
        Ok(())
    }

    /// One history, with death as a weight. Returns the number of steps taken.
    ///
    /// A jump of the baseline gives p = risk × jump events on average, and at most one unless p is
    /// large. Candidates skip ahead at rate 2p, so they hit it with chance 1 − exp(−2p), and a hit
    /// brings p / (1 − exp(−2p)) events, rounded at random. The first candidate is made to happen,
    /// at evenly spread quantiles, and the path is weighted by its chance.
    fn simulate_path(
        &self,
        risk: Risk,
        path: u32,
        random: &mut Stream,
        tally: &mut Tally,
    ) -> Result<usize> {
        let stay =
            |lengths: &[f64], random: &mut Stream| lengths[random.random_range(0..lengths.len())];
        let (hazard, tolerance) = (self.events, self.tolerance);
        let (mut count, mut origin, mut weight) = (0, 0.0, 1.0);
        let mut slot = hazard.slot(0, stay(self.stays.at_entry, random) + tolerance);
        // The cumulative hazard of death is `death_offset` + its relative risk × its baseline.
        let mut death_offset = 0.0;

        for step in 0..MAX_PATH_STEPS {
            let risk = risk.at(count);
            let ahead = &hazard.cumulative[slot..hazard.slots(count).end];
            let quantile = if step == 0 {
                weight = -(-OVERSAMPLING * risk * (ahead[ahead.len() - 1] - ahead[0])).exp_m1();
                let spread = f64::from(path.reverse_bits()) / 2f64.powi(32);
                weight * (spread + 0.5 / f64::from(self.paths))
            } else {
                random.random()
            };
            let target = ahead[0] - (-quantile).ln_1p() / (OVERSAMPLING * risk);
            let skipped = 1 + ahead[1..].partition_point(|&reached| reached <= target);
            slot += skipped;
            if skipped == ahead.len() || origin + hazard.time[slot] > self.horizon + tolerance {
                return Ok(step);
            }

            let time = origin + hazard.time[slot];
            let expected = risk * hazard.rise(slot);
            let events = self.jumps.events(expected) / -(-OVERSAMPLING * expected).exp_m1();
            let death_risk = by_count(self.death_by_count, count);
            let death_hazard = death_offset + death_risk * self.deaths.at(0, time - tolerance);
            tally.add(time - tolerance, weight * events, death_hazard.max(0.0));

            let new = (events + random.random::<f64>()) as usize;
            if new > 0 {
                count = count.saturating_add(new);
                let change = death_risk - by_count(self.death_by_count, count);
                if change != 0.0 {
                    death_offset += change * self.deaths.at(0, time + tolerance);
                }
                origin = time;
                let discharge = time + stay(self.stays.after_event, random);
                slot = hazard.slot(count, discharge - origin + tolerance);
            }
        }
        Err(Error::Invalid(
            "The Cox model gives some subjects about a million events or more. Check that their \
             covariates are in the units of the training data."
                .into(),
        ))
    }
}
