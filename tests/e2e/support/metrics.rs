//! Reads `/metrics`.

use super::{Host, Request};

impl Host {
    /// Fetched with no token.
    pub fn metrics(&self) -> String {
        Request::new("GET", &format!("{}/metrics", self.admin_url)).send().expect(200).text()
    }
}

/// The sum of a metric's samples that have all of these labels.
pub fn metric(page: &str, name: &str, labels: &[(&str, &str)]) -> f64 {
    (page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name)))
        .filter(|line| labels.iter().all(|(label, value)| line.contains(&format!(r#"{label}="{value}""#))))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}
