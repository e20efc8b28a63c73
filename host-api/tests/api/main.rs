//! Drives the library through its public interface. A module for each topic.

mod rx;
