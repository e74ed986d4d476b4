//! The numbers that were chosen by measurement. Python's are in `bart/tuning.py`.

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
