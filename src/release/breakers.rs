//! Breakers that an operator has forced, for the whole fleet.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_host_api::{config::Config, diagnostic::did_you_mean, service};

use super::{
    Author, Failure, Releases,
    mirror::{BREAKERS, Head},
    record,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forced {
    pub state: service::Forced,
    /// In RFC 3339. Without it, the state holds until it is set to `auto`.
    pub until: Option<String>,
    pub by: String,
    pub at: String,
    pub message: String,
}

impl Forced {
    fn time_left(&self) -> Option<Duration> {
        let until: jiff::Timestamp = self.until.as_ref()?.parse().ok()?;
        Some(jiff::Timestamp::now().duration_until(until).try_into().unwrap_or_default())
    }

    pub fn is_in_force(&self) -> bool {
        self.time_left() != Some(Duration::ZERO)
    }
}

/// Sets every service's breakers as the head says, and returns how long that stays right.
pub fn apply(head: &Head, config: &Config) -> Option<Duration> {
    let next_end = head.breakers.values().filter_map(Forced::time_left).filter(|left| !left.is_zero()).min();
    for service in config.services.iter() {
        let forced = head.breakers.get(&*service.name).filter(|forced| forced.is_in_force());
        service.force_breakers(forced.map(|forced| forced.state).unwrap_or_default());
    }
    next_end
}

impl Releases {
    pub async fn force_breakers(
        &self,
        service: &str,
        state: service::Forced,
        duration: Option<Duration>,
        Author { by, message }: Author,
    ) -> Result<Forced, Failure> {
        let config = self.live.table().config.clone();
        let is_auto = state == service::Forced::Auto;
        if !(config.services.service(service).is_some() || is_auto && self.head().breakers.contains_key(service)) {
            let known = config.services.iter().map(|service| &service.name);
            let hint = did_you_mean(service, known).map_or(String::new(), |hint| format!("; {hint}"));
            return Err(Failure::NotFound(format!("the config has no service `{service}`{hint}")));
        }
        let until = duration.filter(|_| !is_auto).map(|duration| jiff::Timestamp::now().checked_add(duration));
        let until = until.transpose().map_err(|_| Failure::Invalid("that time is too long".into()))?;
        let forced = Forced { state, until: until.map(|time| format!("{time:.3}")), by, at: record::now(), message };
        self.mirror.write(&format!("{BREAKERS}{service}"), Some(&forced).filter(|_| !is_auto)).await?;
        apply(&self.head(), &config);
        Ok(forced)
    }
}
