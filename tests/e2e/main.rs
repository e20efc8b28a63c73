//! Drives the real binary over real sockets. A module for each topic.

mod support;

mod backpressure;
mod cli;
mod isolation;
mod manual;
mod script_tests;
