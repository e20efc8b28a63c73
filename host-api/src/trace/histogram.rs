//! Latencies, counted in fixed buckets.

use std::time::Duration;

const BOUNDS_IN_MICROS: [u64; 16] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000,
    10_000_000, 30_000_000,
];

/// The longest latency of each bucket but the last, which has no bound.
pub const LATENCY_BOUNDS: [Duration; BOUNDS_IN_MICROS.len()] = {
    let mut bounds = [Duration::ZERO; BOUNDS_IN_MICROS.len()];
    let mut index = 0;
    while index < bounds.len() {
        bounds[index] = Duration::from_micros(BOUNDS_IN_MICROS[index]);
        index += 1;
    }
    bounds
};

pub(super) const BUCKETS: usize = LATENCY_BOUNDS.len() + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Histogram {
    /// Not cumulative; see [`LATENCY_BOUNDS`].
    pub buckets: [u64; BUCKETS],
    pub sum: Duration,
}

impl Histogram {
    pub fn bucket_of(latency: Duration) -> usize {
        LATENCY_BOUNDS.iter().take_while(|bound| latency > **bound).count()
    }

    #[inline]
    pub fn record(&mut self, latency: Duration) {
        self.buckets[Self::bucket_of(latency)] += 1;
        self.sum += latency;
    }

    pub fn merge(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, other)| *own += other);
        self.sum += other.sum;
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn mean(&self) -> Duration {
        self.sum.div_f64(self.count().max(1) as f64)
    }

    /// An estimate of the latency that this share of calls, from 0 to 1, stayed within.
    pub fn quantile(&self, share: f64) -> Duration {
        let mut rank = share.clamp(0.0, 1.0) * self.count() as f64;
        let mut lower = Duration::ZERO;
        for (index, &count) in self.buckets.iter().enumerate() {
            let upper = LATENCY_BOUNDS.get(index).copied().unwrap_or(lower);
            if count > 0 && rank <= count as f64 {
                return lower + (upper - lower).mul_f64(rank / count as f64);
            }
            rank -= count as f64;
            lower = upper;
        }
        Duration::ZERO
    }

    /// What was added after `earlier` was read.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            buckets: std::array::from_fn(|index| self.buckets[index].saturating_sub(earlier.buckets[index])),
            sum: self.sum.saturating_sub(earlier.sum),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_fall_in_the_right_buckets() {
        let ms = Duration::from_millis;
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), Duration::ZERO);
        histogram.buckets[Histogram::bucket_of(ms(10))] = 90;
        histogram.buckets[Histogram::bucket_of(ms(700))] = 10;
        assert_eq!([0.0, 0.9, 0.95, 1.0].map(|share| histogram.quantile(share)), [ms(5), ms(10), ms(750), ms(1000)]);
    }
}
