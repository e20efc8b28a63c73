//! Observables and their operators. Knows neither Rhai nor HTTP.
//!
//! An observable is a description. Subscribing builds a polled stream: polling is demand, and
//! dropping is cancellation.

mod observable;

pub use observable::{Observable, Signal, Source, Subscription};
