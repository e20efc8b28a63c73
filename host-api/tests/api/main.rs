//! Drives the library through its public interface. A module for each topic.

mod config;
mod rx;
mod services;
