//! From f to the chance of an event in one period.

use crate::simd::math::{chance, exp, ln, ln_1p, normal_cdf};
use crate::trees::Family;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Link {
    Probit,
    Logit,
    /// The chance of an event in a tick is 1 − exp(−tick × e^f).
    Cloglog {
        tick: f32,
    },
    /// The limit of `Cloglog` in continuous time: e^f is the rate.
    Poisson,
}

/// Runs the body with the link as a constant, so that loops in it are free of its cases.
macro_rules! specialized {
    ($chosen:expr, |$link:ident| $body:expr) => {{
        use $crate::link::Link;
        match $chosen {
            Link::Probit => {
                let $link = Link::Probit;
                $body
            }
            Link::Logit => {
                let $link = Link::Logit;
                $body
            }
            Link::Poisson => {
                let $link = Link::Poisson;
                $body
            }
            $link @ Link::Cloglog { .. } => $body,
        }
    }};
}
pub(crate) use specialized;

impl Link {
    pub fn family(self) -> Family {
        match self {
            Self::Probit => Family::Normal,
            Self::Logit => Family::NormalByLogGamma,
            Self::Cloglog { .. } | Self::Poisson => Family::LogGamma,
        }
    }

    /// The expected number of events in one period, or in one unit of continuous time.
    #[inline(always)]
    pub fn expected(self, f: f32) -> f32 {
        match self {
            Self::Probit => normal_cdf(f),
            Self::Logit => 1.0 / (1.0 + exp(-f)),
            Self::Cloglog { tick } => chance(tick * exp(f)),
            Self::Poisson => exp(f),
        }
    }

    /// Of `events` at the end of so many periods.
    #[inline(always)]
    pub fn log_likelihood(self, f: f32, periods: f32, events: f32) -> f32 {
        let eventless = if self == Self::Poisson {
            periods
        } else {
            periods - events
        };
        events * ln(self.expected(f)) - eventless * self.hazard(f)
    }

    /// Minus the log of the chance of no event in the same span.
    #[inline(always)]
    pub fn hazard(self, f: f32) -> f32 {
        match self {
            Self::Probit => {
                let tail = normal_cdf(-f.abs());
                let (rare, common) = (ln_1p(-tail), ln(tail));
                if f < 0.0 { -rare } else { -common }
            }
            Self::Logit => ln_1p(exp(f)),
            Self::Cloglog { tick } => tick * exp(f),
            Self::Poisson => exp(f),
        }
    }
}
