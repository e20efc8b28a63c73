//! An observable's signals with their times, as data; and back again.

use std::{
    rc::Rc,
    task::{Poll, ready},
    time::Duration,
};

use futures_util::StreamExt;
use tokio::time::Instant;

use super::session::{Session, never_ends, within};
use crate::{
    Error, ErrorKind, Result, Value,
    rx::{Observable, Signal, Subscription, Timer},
    scope::log,
    value::ArrayRef,
};

/// More than this is taken for a stream with no end.
pub(super) const MOST_EVENTS: usize = 2_000_000;

/// Signals in the form that `record` gives, timed from when it was made.
pub(super) struct Recording {
    start: Instant,
    pub events: Vec<Value>,
    next: Value,
}

impl Recording {
    pub fn new() -> Self {
        Self { start: Instant::now(), events: Vec::new(), next: "next".into() }
    }

    pub fn elapsed(&self) -> Value {
        Value::Int(self.start.elapsed().as_millis() as i64)
    }

    pub fn item(&mut self, item: Value) {
        self.events.push(vec![self.elapsed(), self.next.clone(), item].into());
    }

    /// An error of this kind, or else completion.
    pub fn end(&mut self, error: Option<&str>) {
        self.events.push(match error {
            Some(kind) => vec![self.elapsed(), "error".into(), kind.into()].into(),
            None => vec![self.elapsed(), "complete".into()].into(),
        });
    }
}

impl Session {
    pub fn items(&self, source: Observable) -> Result<Value> {
        self.wait("`items`", async { source.to_list().subscribe().next().await.unwrap_or(Ok(Value::Unit)) })
    }

    pub fn record(&self, source: &Observable, until: Option<Duration>) -> Result<Value> {
        let mut recording = Recording::new();
        let listen = async {
            let mut subscription = source.subscribe();
            while recording.events.len() < MOST_EVENTS {
                match subscription.next().await {
                    Some(Ok(item)) => recording.item(item),
                    ending => {
                        let error = ending.and_then(Result::err).inspect(|error| self.notice(error));
                        recording.end(error.as_ref().map(|error| error.kind.name()));
                        error.iter().for_each(log::handled);
                        return Ok(());
                    }
                }
            }
            Err(never_ends("`record`"))
        };
        self.wait("`record`", async { within(until, listen).await.unwrap_or(Ok(())) })?;
        Ok(recording.events.into())
    }
}

/// The observable that `record` would give these events for.
pub(crate) fn timeline(events: ArrayRef<'_>) -> Result<Observable, String> {
    let mut signals: Vec<(Duration, Signal)> = Vec::with_capacity(events.len());
    for (index, event) in events.iter().enumerate() {
        let forms = r#"`[ms, "next", value]`, `[ms, "error", kind]` or `[ms, "complete"]`"#;
        let (at, signal) = read_event(&event).ok_or_else(|| format!("event {index} must be {forms}, not {event:?}"))?;
        match signals.last() {
            Some((_, None | Some(Err(_)))) => return Err(format!("event {index} comes after the end")),
            Some((before, _)) if at < *before => return Err(format!("event {index} is earlier than the one before")),
            _ => signals.push((at, signal)),
        }
    }
    let signals = Rc::new(signals);
    Ok(Observable::from_fn(move || {
        let (signals, start, mut timer, mut index) = (signals.clone(), Instant::now(), Timer::default(), 0);
        Subscription::from_poll(move |cx| {
            let Some((at, signal)) = signals.get(index) else { return Poll::Pending };
            timer.set(start + *at);
            ready!(timer.poll(cx));
            index += 1;
            Poll::Ready(signal.clone())
        })
    }))
}

fn read_event(event: &Value) -> Option<(Duration, Signal)> {
    let event = event.as_array()?;
    let at = Duration::from_millis(u64::try_from(event.get(0)?.as_int()?).ok().filter(|at| *at < 1 << 40)?);
    let signal = match (&*event.get(1)?.as_str()?, event.get(2), event.len()) {
        ("next", Some(item), 3) => Some(Ok(item)),
        ("error", Some(kind), 3) => {
            let kind = ErrorKind::named(&kind.as_str()?)?;
            Some(Err(Error::new(kind, "the timeline ends with an error").with(|error| error.is_thrown = true)))
        }
        ("complete", None, 2) => None,
        _ => return None,
    };
    Some((at, signal))
}
